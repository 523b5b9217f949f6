"""Where `correct` comes from, and what becomes of a broken reward."""

from collections.abc import Sequence

import pytest

from components.rewards.base import Reward
from components.rewards.exact import ExactReward
from components.rewards.functions.custom import as_reward
from components.rewards.math import MathReward
from components.rewards.random import RandomReward
from components.rewards.scoring.scorer import Scorer
from components.rewards.verifiers import AutoVerifier, NoVerifier
from components.types import Episode, Failure, Group, Score, Task


def score(scorer: Scorer, answer: str | None, response: str) -> Score:
    episode = Episode(Task("t", "", answer), response=response)
    scorer.score([episode])
    assert episode.response == response
    return episode.score


@pytest.mark.parametrize(
    ("answer", "response", "correct"),
    [
        ("1/2", "It is 0.5.", True),
        ("1/2", "It is 2.", False),
        ("Paris", "paris", True),
        ("Apollo 11", "11", False),
        ("4 July", "4 June", False),
        ("2024-01-05", "2024-01-05", True),
        (None, "anything", None),
    ],
)
def test_correct_comes_from_the_verifier_whatever_is_trained(answer: str, response: str, correct: bool | None) -> None:
    result = score(Scorer(RandomReward(1.0), AutoVerifier()), answer, response)
    assert (result.reward, result.correct) == (1.0, correct)


def test_auto_takes_the_verdict_that_a_reward_gives() -> None:
    reward = as_reward(lambda response: Score(0.3, correct=True, final_answer="mine"))
    assert score(Scorer(reward, AutoVerifier()), "1", "2") == Score(0.3, correct=True, final_answer="mine")


@pytest.mark.parametrize(
    ("verifier", "correct"), [(ExactReward(), False), (NoVerifier(), None), (lambda response: response == "x", False)]
)
def test_a_chosen_verifier_overrules_the_reward(verifier: object, correct: bool | None) -> None:
    result = score(Scorer(MathReward(), verifier), "1/2", "0.5")
    assert (result.reward, result.correct) == (1.0, correct)


def test_a_failed_verifier_is_counted_but_keeps_the_reward() -> None:
    result = score(Scorer(RandomReward(1.0), lambda response: 1 / 0), "1", "1")
    assert (result.reward, result.correct, result.failure) == (1.0, None, Failure.ERROR)


def test_thinking_that_the_template_opened_does_not_count() -> None:
    scorer = Scorer(MathReward(), AutoVerifier(), thinking_opening="<think>")
    assert [score(scorer, "7", response).reward for response in ("3 + 4 = 7", "Hm.</think>7")] == [0, 1]


class Fixed(Reward):
    def __init__(self, scores: list[Score] | None) -> None:
        self.scores = scores

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        if self.scores is None:
            raise ConnectionError("the judge is down")
        return self.scores


@pytest.mark.parametrize("scores", [None, [], [Score(float("nan"))]])
def test_a_broken_reward_stays_out_of_the_baseline(scores: list[Score] | None) -> None:
    episode = Episode(Task("t", "", "7"), response="7")
    Scorer(Fixed(scores), AutoVerifier()).score([episode])
    assert (episode.score.failure, episode.score.correct) == (Failure.ERROR, True)
    assert Group(episode.task, [episode]).rewards == []
