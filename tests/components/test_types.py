import numpy as np
import pytest

from components.advantages.base import token_rewards
from components.shapers.base import add_token_rewards
from components.types import Author, Episode, Score, Source, StopReason
from components.utils.messages import decode, encode
from tests.episodes import TASK, group


def test_only_the_policys_turns_are_trained():
    made = Episode(TASK)
    made.append([5, 6], Author.PROMPT)
    made.append_turn([7], [-0.5], 0.7, [3])
    made.append([8, 9], Author.ENVIRONMENT)
    made.append_turn([10, 0], [-0.1, -0.2], 1.0, [3, 4])
    assert made.tokens == [5, 6, 7, 8, 9, 10, 0]
    assert (made.sampled, made.length) == ([2, 5, 6], 3)
    assert made.logprobs == np.float32([0, 0, -0.5, 0, 0, -0.1, -0.2]).tolist()
    assert made.temperatures == np.float32([1, 1, 0.7, 1, 1, 1, 1]).tolist()
    assert made.versions == [-1, -1, 3, -1, -1, 3, 4]


def test_a_turn_needs_a_logprob_for_each_token():
    with pytest.raises(ValueError, match="2 tokens came with 1 logprobs"):
        Episode(TASK).append_turn([1, 2], [-0.5], 1.0, [0, 0])


def shaped():
    made = Episode(TASK, seed=3, score=Score(1.0), source=Source.BORROWED, token_rewards={1: 0.25})
    made.append([5], Author.PROMPT)
    made.append_turn([7, 8, 9], [-0.5] * 3, 0.5, [3, 3, 4])
    made.stop_reason = StopReason.STOP
    return made


def test_rewards_for_every_token_add_up_and_survive_saving():
    made = shaped()
    add_token_rewards(made, np.array([0.5, 0.5, 0.5]))
    add_token_rewards(made, np.array([1.0]))
    loaded = Episode.from_plain(TASK, decode(encode(made.to_plain())))
    assert loaded == made
    assert token_rewards(loaded).tolist() == [1.75, 0.5, -1.25]  # The last token takes what is left of the reward.


def test_an_episode_loads_from_an_entry_for_each_token_as_0_1_0_saved_it():
    lists = {"tokens": [5, 7, 8, 9], "authors": [0, 1, 1, 1], "logprobs": [0, -0.5, -0.5, -0.5]}
    lists |= {"temperatures": [1, 0.5, 0.5, 0.5], "versions": [-1, 3, 3, 4], "outcome": None, "exchanges": []}
    assert Episode.from_plain(TASK, shaped().to_plain() | lists) == shaped()


def test_a_branch_keeps_the_temperatures_and_versions_of_its_tokens():
    branch = shaped().branch(2, seed=1)
    assert (branch.temperatures, branch.versions) == ([1, 0.5, 0.5], [-1, 3, 3])
    assert Episode(TASK).versions == []


def test_an_unscored_episode_has_no_reward():
    assert group(1.0, None, 0.0).rewards == [1.0, 0.0]
