"""How many workers a reward starts by default."""

import pytest
import torch

from components.rewards.base import Reward
from components.rewards.scoring.scorer import Scorer
from components.rewards.verifiers import NoVerifier
from components.types import Episode, Score, Task
from components.utils import cores


class Workers(Reward):
    def score(self, episodes):
        return [Score(cores.default_workers())]


@pytest.mark.parametrize(
    ("ranks", "handed_out", "expected"), [(1, False, 3), (1, True, 3), (8, False, 24), (8, True, 3)]
)
def test_only_a_reward_that_stays_in_the_controller_gets_the_other_ranks_cores(
    monkeypatch, ranks, handed_out, expected
):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    monkeypatch.setattr(cores, "usable_cores", lambda: 24)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    reward, episode = Workers(), Episode(Task("t", "?"))
    reward.uses_rank_resources = handed_out
    Scorer(reward, NoVerifier()).score([episode])
    assert episode.score.reward == expected
