import pytest

from components.types import Author, Episode
from tests.episodes import TASK, group


def test_only_the_policys_turns_are_trained():
    made = Episode(TASK)
    made.append([5, 6], Author.PROMPT)
    made.append_turn([7], [-0.5], 0.7, [3])
    made.append([8, 9], Author.ENVIRONMENT)
    made.append_turn([10, 0], [-0.1, -0.2], 1.0, [3, 4])
    assert made.tokens == [5, 6, 7, 8, 9, 10, 0]
    assert (made.sampled, made.length) == ([2, 5, 6], 3)
    assert made.logprobs == [0, 0, -0.5, 0, 0, -0.1, -0.2]
    assert made.temperatures == [1, 1, 0.7, 1, 1, 1, 1]
    assert made.versions == [-1, -1, 3, -1, -1, 3, 4]


def test_a_turn_needs_a_logprob_for_each_token():
    with pytest.raises(ValueError, match="2 tokens came with 1 logprobs"):
        Episode(TASK).append_turn([1, 2], [-0.5], 1.0, [0, 0])


def test_an_unscored_episode_has_no_reward():
    assert group(1.0, None, 0.0).rewards == [1.0, 0.0]
