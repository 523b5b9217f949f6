from hypothesis import given, settings
from hypothesis import strategies as st

from components.statistics.contamination import Overlap, contamination_summary, ngram_decontaminate


def test_share_is_against_the_best_single_row() -> None:
    # Row 0 covers "a b c" and row 1 "d e f g": 4 of 8 tokens, which is not more than half.
    overlaps = ngram_decontaminate(["a b c x", "y D E F G"], ["a b c d e f g h", "y d e f z", "p q r s"], n=3)
    assert overlaps == [Overlap(0.5, 1), Overlap(0.8, 1), Overlap(0.0, None)]
    assert contamination_summary(overlaps) == {"checked": 3, "flagged": 1, "share": 1 / 3}


def test_short_prompts_match_only_their_equals() -> None:
    assert ngram_decontaminate(["", "1+2=", "3+4="], ["3 + 4 =", "3+5=", ""]) == [
        Overlap(1.0, 2),
        Overlap(0.0, None),
        Overlap(0.0, None),
    ]


def test_a_shared_instruction_is_not_contamination() -> None:
    template = "Solve the following problem with care and show your work: {} + 1. Put the final answer in a box please."
    overlaps = ngram_decontaminate([template.format(n) for n in range(20)], [template.format(n) for n in (7, 99)])
    assert overlaps == [Overlap(1.0, 7), Overlap(0.0, None)]


def test_a_late_row_is_credited_with_common_ngrams_too() -> None:
    training = ["other", *(f"a b c d x{n} y{n} z{n}" for n in range(500))]
    assert ngram_decontaminate(training, ["a b c d x400 y400 z400 new"], n=3) == [Overlap(7 / 8, 401)]


def test_text_without_spaces_is_split() -> None:
    assert ngram_decontaminate(["小明有三个苹果和五个梨"], ["小明有三个苹果和五个桃"])[0].flagged


words = st.lists(st.sampled_from("abc"), min_size=3, max_size=10)


@settings(derandomize=True, deadline=None)
@given(st.lists(words, max_size=6), words)
def test_equals_the_plain_definition(training: list[list[str]], prompt: list[str]) -> None:
    def matched(row: list[str]) -> int:
        starts = [start for start in range(len(prompt) - 2) if "".join(prompt[start : start + 3]) in "".join(row)]
        return len({start + offset for start in starts for offset in range(3)})

    [overlap] = ngram_decontaminate([" ".join(row) for row in training], [" ".join(prompt)], n=3)
    assert overlap.share == max(map(matched, training), default=0) / len(prompt)
