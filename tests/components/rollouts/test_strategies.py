import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from components.advantages.tree import Tree
from components.errors import DataError
from components.rollouts.annealed import AnnealedDecoding
from components.rollouts.branching import CriticalTokenBranch, EntropyTree, ProgressBonus
from components.rollouts.broad import BroadRollout
from components.rollouts.difficulty_adaptive import DifficultyAdaptive
from components.rollouts.entropy_temperature import EntropyTemperature
from components.rollouts.group import GroupRollout
from components.rollouts.rank_budget import RankBudget, budgets
from components.types import Group, Score, StopReason
from components.types.tokens import TokenArray
from tests.plans import Scripted, plan, said, task

EASY, HARD = task("easy", "0"), task("hard", "1")


def test_difficulty_adaptive_by_hand():
    plain = DifficultyAdaptive(scaled=False)
    # Z(0.5) / Z(p) is 4/3 at p = 1/4, and 64/15 at p = 1/16.
    assert [plain.extra(p, 8) for p in (0.5, 0.25, 0)] == [0, 3, 24]
    assert DifficultyAdaptive(8, hardness_weighted=True, scaled=False).extra(0.25, 8) == 8
    assert DifficultyAdaptive().extra(0, 8) == math.ceil(8 * math.sqrt(64 / 15)) - 8
    groups = plain.roll_out(plan([EASY, HARD], samples=8)).groups
    assert [len({episode.seed for episode in group.episodes}) for group in groups] == [8, 32]


def test_rank_budgets_by_hand_and_from_the_second_epoch_on():
    # 6 + 6 k / 1.5 gives 6.4, 7.6 and 10, and the one that is left goes to the hardest with room.
    assert budgets([0.1, 0.4, 1.0], 8, 2) == [6, 8, 10]
    rollout = RankBudget()
    rollout.start([EASY, HARD])
    sizes = [
        [len(group.episodes) for group in rollout.roll_out(plan([EASY, HARD], samples=8)).groups] for _ in range(4)
    ]
    assert sizes == [[8, 8], [7, 9], [6, 10], [6, 10]]


@given(st.lists(st.floats(0.01, 1), min_size=1, max_size=9), st.integers(1, 6))
def test_budgets_add_up_and_stay_in_range(ranks, margin):
    sizes = budgets(ranks, 8, margin)
    assert sum(sizes) == 8 * len(ranks)
    assert all(abs(size - 8) <= margin for size in sizes)


def test_the_temperature_by_hand():
    rollout = EntropyTemperature(GroupRollout(), final=0.5)
    rollout.roll_out(rollout.adjust(plan([EASY])))  # Every token has a surprise of 1.
    rollout.roll_out(made := rollout.adjust(plan([EASY])))
    assert made.decoding.temperature == 1
    expected = 1 + math.log(0.75) / (math.log(257) + math.log(math.log(257)))  # Half-way down the cosine.
    (group,) = rollout.roll_out(rollout.adjust(plan([EASY], progress=0.8))).groups
    assert group.episodes[0].temperatures[-1] == approx(expected)


def test_broad_rollouts_scale_the_learning_rate():
    made = BroadRollout().adjust(plan(prompts=512, samples=16))
    assert (made.prompts, made.samples, made.lr_factor) == (128, 512, approx(math.sqrt(8)))


def test_annealing_by_hand_and_on_each_token():
    rollout = AnnealedDecoding()
    # At step 5 the span is 20 × 50, and 2.2 - exp(0.3) = 0.85.
    assert [rollout.temperature(token, 5) for token in (9, 10, 300, 9000)] == [1, 1.2, 0.85, 0.1]
    rollout = AnnealedDecoding(plain=1, decay=4, growth=0, stretch=1, resolution=0.1)
    (group,) = rollout.roll_out(plan([EASY], Scripted(lambda context, episode: "x" * (5 - episode.length)))).groups
    assert group.episodes[0].temperatures[4:] == np.float32([1, 0.9, 0.6, 0.1, 0.1]).tolist()
    assert len(group.episodes[0].turns) == 1


def test_branches_go_on_from_before_the_token_of_highest_entropy():
    sampler = Scripted(lambda context, episode: "abcd" if context == "easy" else "!", read=lambda episode: [1, 2, 9, 3])
    (group,) = CriticalTokenBranch(candidates=1).roll_out(plan([EASY], sampler, samples=8)).groups
    assert [episode.response for episode in group.episodes] == ["abcd"] * 2 + ["ab!"] * 6
    assert [(episode.length, episode.generated) for episode in group.episodes[1:3]] == [(4, 4), (3, 1)]


def test_the_tree_has_the_papers_shape():
    sampler = Scripted(lambda context, episode: "abcd", reward=lambda episode: float(episode.seed % 7 == 0))
    (group,) = EntropyTree().roll_out(plan([EASY], sampler, samples=16)).groups
    trained = [episode for episode in group.episodes if not episode.masked]
    assert (len(group.episodes), len(trained), {episode.score.reward for episode in trained}) == (30, 16, {0, 1})
    trunk = said("abcd")
    trunk.logprobs = TokenArray.of_floats([0, -1, -5, -0.1, -3])
    assert EntropyTree().cuts(trunk) == [1, 3]


def test_the_trees_advantages_by_hand():
    trunk, other = said("abc", reward=1), said("x")
    trunk.seed = 1
    branch = trunk.branch(2, 2)
    branch.append_turn([5], [-1.0], 1.0, [0])
    branch.score = Score(0.0)
    # The root is worth 1/3, and "ab" 1/2 with two leaves under it.
    shared = 2 * (1 / 2 - 1 / 3) / math.sqrt(2)
    expected = [shared, shared, 2 / 3 + 1 / 2, shared, shared, -1 / 3 - 1 / 2, -2 / 3]
    assert np.concatenate(Tree().estimate([Group(task(), [trunk, branch, other])])).tolist() == approx(expected)


def test_the_progress_bonus_by_hand():
    endings = ["0", "0", "0", "1"]
    sampler = Scripted(lambda context, episode: endings.pop() if context.endswith("!") else "a|b|1")
    made = plan([HARD], sampler, samples=2, seed=3)
    rollouts = ProgressBonus(boundary="|", interruption="!").roll_out(made)
    (group,) = rollouts.groups
    episode = group.episodes[0]
    assert (episode.score.reward, episode.score.raw_reward, episode.aided) == (1 + (1 - 1 / 4), 1, False)
    assert (episode.response[: episode.opening], episode.length) in (("", 5), ("a|", 5), ("a|b|", 5))
    assert rollouts.discarded_tokens == 5 + 4


@pytest.mark.parametrize("rollout", [CriticalTokenBranch(), ProgressBonus()])
def test_a_trunk_without_tokens_is_tried_again_from_its_prompt(rollout):
    class CrashesAtFirst(Scripted):
        """As when an environment's `reset` raises."""

        has_crashed = False

        def generate(self, episodes, decoding, budget=None):
            if not self.has_crashed:
                self.has_crashed, episodes[0].stop_reason = True, StopReason.CRASHED
            super().generate(episodes, decoding, budget)

        def measure(self, episodes, needs):
            assert all(episode.length for episode in episodes)
            super().measure(episodes, needs)

    groups = rollout.roll_out(plan([EASY, EASY], CrashesAtFirst(read=lambda episode: 0.5))).groups
    assert [[episode.response for episode in group.episodes[-3:]] for group in groups] == [["0"] * 3] * 2


def test_a_wrapped_strategy_checks_the_tasks():
    class Picky(GroupRollout):
        def check(self, tasks):
            raise DataError(f"{tasks[0].id} will not do")

    with pytest.raises(DataError, match="easy will not do"):
        EntropyTemperature(Picky()).check([EASY])
