"""Finds evaluation prompts that also occur in the training data, by the n-gram rule of Tülu 3 (Lambert et al. 2024).

A token of an evaluation prompt matches a training row if it lies in an n-gram that both hold. The prompt's score is
its largest share of matched tokens against any one row. Deviations:

- Tokens are lower-cased words, punctuation marks and single CJK characters, not spaCy's.
- Words that open or close every prompt are an instruction, not part of a problem, and are dropped first.
- A prompt shorter than n tokens matches only a row that equals it.
- An n-gram nominates only its first few rows, which keeps the time linear. Those are then scored in full, so the
  score is exact unless the best row shares nothing rarer with the prompt. Equal prompts are always found.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

FLAGGED_ABOVE = 0.5
"""A prompt is flagged when more than this share of its tokens match one row."""
CONTAMINATED_ABOVE = 0.02
"""Training data is contaminated when more than this share of an evaluation's prompts are flagged."""

_ROWS_PER_NGRAM = 32
_PROMPTS_THAT_SHOW_A_TEMPLATE = 10
_CJK = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[^\W{_CJK}]+|\S")

Tokens = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Overlap:
    share: float
    """The share of the evaluation prompt's tokens that match."""
    row: int | None
    """The index of the training prompt that matches them."""

    @property
    def flagged(self) -> bool:
        return self.share > FLAGGED_ABOVE


def ngram_decontaminate(training: Sequence[str], evaluation: Sequence[str], n: int = 8) -> list[Overlap]:
    """Returns each evaluation prompt's overlap with the training prompt that matches it best."""
    if n < 1:
        raise ValueError(f"n must be at least 1, not {n}")
    problem = _without_template([*training, *evaluation])
    prompts = [_tokens(text)[problem] for text in evaluation]
    # Only the evaluation's n-grams are indexed: it is the small side.
    ids: dict[Tokens, int] = {}
    prompt_ngrams = [[ids.setdefault(ngram, len(ids)) for ngram in _ngrams(prompt, n)] for prompt in prompts]
    equal_row: dict[Tokens, int | None] = dict.fromkeys(prompts)
    rows_of: list[list[int]] = [[] for _ in ids]
    ngrams_of: dict[int, set[int]] = {}
    for row, text in enumerate(training):
        tokens = _tokens(text)[problem]
        if tokens and equal_row.get(tokens, row) is None:
            equal_row[tokens] = row
        shared = {ids[ngram] for ngram in _ngrams(tokens, n) if ngram in ids}
        for ngram_id in shared:
            if len(rows_of[ngram_id]) < _ROWS_PER_NGRAM:
                rows_of[ngram_id].append(row)
                ngrams_of[row] = shared
    return [
        _best_row(ngrams, n, rows_of, ngrams_of) if equal_row[prompt] is None else Overlap(1.0, equal_row[prompt])
        for prompt, ngrams in zip(prompts, prompt_ngrams, strict=True)
    ]


def contamination_summary(overlaps: Sequence[Overlap]) -> dict[str, float]:
    """How many prompts were `checked`, how many are `flagged`, and the `share` that this is."""
    flagged = sum(overlap.flagged for overlap in overlaps)
    return {"checked": len(overlaps), "flagged": flagged, "share": flagged / len(overlaps) if overlaps else 0.0}


def _best_row(ngrams: list[int], n: int, rows_of: list[list[int]], ngrams_of: dict[int, set[int]]) -> Overlap:
    covers: dict[int, int] = {}  # By n-gram, a bit for each token of the prompt that it covers.
    for start, ngram_id in enumerate(ngrams):
        covers[ngram_id] = covers.get(ngram_id, 0) | ((1 << n) - 1) << start
    best = Overlap(0.0, None)
    for row in sorted({row for ngram_id in covers for row in rows_of[ngram_id]}):
        matched = 0
        for ngram_id in covers.keys() & ngrams_of[row]:
            matched |= covers[ngram_id]
        share = matched.bit_count() / (len(ngrams) + n - 1)
        if share > best.share:
            best = Overlap(share, row)
    return best


def _tokens(text: str) -> Tokens:
    return tuple(_TOKEN.findall(text.lower()))


def _ngrams(tokens: Tokens, n: int) -> list[Tokens]:
    return [tokens[start : start + n] for start in range(len(tokens) - n + 1)]


def _without_template(texts: Sequence[str]) -> slice:
    """Returns the slice of a prompt's tokens between the prefix and the suffix that all prompts share."""
    distinct = set(texts)
    if len(distinct) < _PROMPTS_THAT_SHOW_A_TEMPLATE:
        return slice(None)
    prefix = suffix = _tokens(texts[0])
    for tokens in map(_tokens, distinct):
        while tokens[: len(prefix)] != prefix:
            prefix = prefix[:-1]
        while suffix and tokens[-len(suffix) :] != suffix:
            suffix = suffix[1:]
        if not prefix and not suffix:
            break
    return slice(len(prefix), -len(suffix) or None)
