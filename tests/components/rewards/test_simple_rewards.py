"""The exact, format and random rewards."""

import pytest

from components.errors import ConfigError, DataError
from components.rewards.base import Reward
from components.rewards.exact import ExactReward
from components.rewards.format import FormatReward
from components.rewards.random import RandomReward
from components.types import Episode, Task


def rewards(reward: Reward, responses: list[str], answer: str = "Paris", prompt: str = "") -> list[float | None]:
    episodes = [Episode(Task("t", prompt, answer), response=response) for response in responses]
    return [score.reward for score in reward.score(episodes)]


def test_exact_reads_the_final_answer() -> None:
    right = [" paris.\n", "**Paris**", "<think>Rome?</think>Paris", r"So \boxed{Paris}", "The answer is Paris. Nice."]
    right += ["Hm.\n**Answer:** Paris", "<answer>\nParis\n</answer>", "It is big.\n#### Paris", r"\boxed{\text{Paris}}"]
    assert rewards(ExactReward(), right) == [1] * len(right)
    assert rewards(ExactReward(), ["The answer is St. Louis."], "St. Louis") == [1]


def test_exact_gives_nothing_for_a_part_or_a_choice() -> None:
    wrong = ["", "Parisian", "not Paris", "Paris or Rome", "<think>Paris", "Answer: Rome\nAnswer: Paris"]
    wrong += [r"\boxed{Rome} \boxed{Paris}", "The answer is Paris. Or Rome."]
    assert rewards(ExactReward(), wrong) == [0] * len(wrong)
    assert rewards(ExactReward(), ["25", "025", "25.0"], "025") == [0, 1, 0]


def test_exact_can_be_strict() -> None:
    assert rewards(ExactReward("whole", False), ["Paris\n", "paris", "Paris.", "Answer: Paris"]) == [1, 0, 0, 0]


def test_exact_needs_references() -> None:
    with pytest.raises(DataError, match=r"towns\.csv, line 4"):
        ExactReward().check([Task("t", "", None, origin="towns.csv, line 4")])


@pytest.mark.parametrize(
    ("reward", "good", "bad"),
    [
        (
            FormatReward(),
            r"So \boxed{\frac{1}{2}}.",
            [r"\boxed{}", r"\boxed{1", r"\boxed{1}\boxed{2}", r"<think>\boxed{1}"],
        ),
        (FormatReward("hashes"), "So\n#### 3\n", ["####", "#### 3\nmore", "#### 3\n#### 4"]),
        (FormatReward("think"), "<think>a</think> b", ["<think></think>b", "<think>a</think>", "b<think>a</think>c"]),
        (
            FormatReward("think_answer"),
            "<think>a\nb</think>\n<answer>1</answer>\n",
            ["<answer>1</answer>", "<think>a</think><answer>1</answer>x", "<think>a</think><answer> </answer>"],
        ),
        (FormatReward(pattern=r"^Plan:.*Done$"), "Plan:\nx\nDone", ["Plan: x", "A Plan: Done"]),
    ],
)
def test_format(reward: FormatReward, good: str, bad: list[str]) -> None:
    assert rewards(reward, [good, *bad]) == [1] + [0] * len(bad)


def test_format_counts_a_tag_that_the_prompt_opened() -> None:
    assert rewards(FormatReward("think"), ["a</think>b"], prompt="Go.\n<think>") == [1]


def test_a_bad_pattern_is_refused() -> None:
    with pytest.raises(ConfigError, match="not a regular expression"):
        FormatReward(pattern="(a")


def test_random_depends_on_the_seed_alone() -> None:
    def draw(response: str, seeds: range) -> list[float | None]:
        episodes = [Episode(Task("t", "", "7"), seed=seed, response=response) for seed in seeds]
        return [score.reward for score in RandomReward(0.25).score(episodes)]

    draws = draw("7", range(2000))
    assert draws[::-1] == draw("8", range(1999, -1, -1))
    assert draws.count(1.0) == pytest.approx(500, abs=60)  # three standard deviations
