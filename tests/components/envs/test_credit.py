import math

import numpy as np
import pytest

from components.advantages.amplified import Amplified
from components.advantages.base import turn_rewards
from components.advantages.gae import Gae
from components.advantages.role_baseline import RoleBaseline
from components.advantages.turns import MtGrpo, Trloo, TurnGae
from components.filters.resample_on_correct import ResampleOnCorrect, flaws
from components.filters.void_turns import VoidTurns
from components.rollouts.entropy_branch import EntropyBranch
from components.rollouts.reflect_retry import ReflectRetry
from components.shapers.prm_clip_delta import PrmClipDelta
from components.shapers.turns import FirstTurnKl, GatedReward
from components.types import Author, Episode, Exchange, Group, Score, StopReason
from components.types.needs import OLD_LOGPROBS, OLD_VALUES, Need, Old
from components.utils.vocabulary import TopLogprobs
from tests.plans import Scripted, outcomes, plan, task


def dialogue(*rewards, length=1, seed=0, role=None, **last):
    """A turn of `length` tokens for each reward, and an observation of one token after it."""
    made = Episode(task(), seed, role=role, score=Score(sum(rewards)))
    made.append([1], Author.PROMPT)
    for number, reward in enumerate(rewards, start=1):
        made.append_turn([2] * length, [-1.0] * length, 1.0, [0] * length)
        end = len(made.tokens)
        made.token_rewards[end - 1] = reward
        made.exchanges.append(
            Exchange(end, end + 1, **{"action": "", "reward": reward} | (last if number == len(rewards) else {}))
        )
        made.append([3], Author.ENVIRONMENT)
    made.stop_reason = StopReason.STOP
    return made


def estimated(advantage, *episodes, method="estimate"):
    return [
        pytest.approx(each.tolist(), abs=1e-3) for each in getattr(advantage, method)([Group(task(), list(episodes))])
    ]


def test_mt_grpo():
    # z is 0, -1 for the outcomes 1, 0 (and 2), -0.577, 1.155 for the earlier 0, 3 (and 0), and 0 for the last sum, 2.
    found = estimated(MtGrpo(0.5), dialogue(0, 1, length=2), dialogue(3, 0), dialogue(2))
    assert found == [[-0.2887, -0.2887, 0, 0], [-1 + 0.5774, -1], [0]]


def test_trloo():
    # The returns are 3, 4, 4 and 1, 2 and 5. The third turn stands alone.
    found = estimated(Trloo(0.5), dialogue(1, 2, 4), dialogue(0, 2, length=2), dialogue(5))
    assert found == [[0, 2, 4], [-3, -3, -2, -2], [3]]


def test_step_value_ppo_reads_one_value_for_each_turn():
    # δ = 0 + 0.5 × 0.4 - 0.2 = 0 and 1 - 0.4 = 0.6, so A = 0.15 and 0.6, which whiten to ∓0.707.
    episode = dialogue(0, 1, length=2)
    episode.measured[OLD_VALUES] = np.array([0.2, 9, 0.4, 7])
    assert estimated(TurnGae(0.5, 0.5), episode) == [[-0.7071, -0.7071, 0.7071, 0.7071]]
    assert estimated(TurnGae(0.5, 0.5), episode, method="returns") == [[0.35, 9, 1, 7]]


def test_gae_may_discount_only_from_turn_to_turn():
    # δ = 0.1, 1 + 0.5 × 0.4 - 0.3, 0.1 and 1.5, and the second turn's 1.6 comes back at a quarter.
    episode = dialogue(1, 2, length=2)
    episode.measured[OLD_VALUES] = np.array([0.2, 0.3, 0.4, 0.5])
    assert estimated(Gae(whiten=False, turn_gamma=0.5, turn_lam=0.5), episode) == [[1.4, 1.3, 1.6, 1.5]]


def test_each_role_has_a_baseline_that_is_read_before_it_moves_and_is_saved():
    first, second = RoleBaseline(0.9), RoleBaseline(0.9)
    assert estimated(first, dialogue(1, role="X"), dialogue(-1, role="O"), dialogue(1, role="X")) == [[1], [-1], [0.9]]
    second.load_state_dict(first.state_dict())
    assert estimated(second, dialogue(0, 0, role="O"), dialogue(0, role="X")) == [[0.1, 0.1], [-0.19]]


def test_amplified():
    assert estimated(Amplified(), *outcomes(task(), 1, 0.6, 0, 0).episodes) == [[1], [0.6], [-0.4], [-0.4]]


def test_gated_reward():
    episodes = [dialogue(0.25, 0.25, 1), dialogue(0.25, 0.25, 0), dialogue(0.25, 1)]
    episodes[2].stop_reason = StopReason.TURNS
    assert GatedReward().shape([Group(task(), episodes)], plan()) == [1.5, 0, 1]
    assert [sum(each.token_rewards.values()) for each in episodes] == [1.5, 0, 1]


def test_only_the_first_turn_pays_for_its_kl():
    class Known(Scripted):
        def measure(self, episodes, needs):
            episodes[0].measured |= {OLD_LOGPROBS: np.array([-1.0, -2, 0, 0]), Need.REFERENCE: np.full(4, -3.0)}

    episode = dialogue(0, 1, length=2)
    assert FirstTurnKl(0.1).shape([Group(task(), [episode])], plan(sampler=Known())) == pytest.approx([0.7])
    assert turn_rewards(episode)[0] == pytest.approx(-0.3)


def test_a_process_reward_lands_in_the_last_reply():
    episode = dialogue(0, 0, length=3)
    episode.score = Score(0, steps=((1, -1.0), (3, 0.0)))
    PrmClipDelta(eta=0).shape([Group(task(), [episode])], plan())
    assert {position: value for position, value in episode.token_rewards.items() if value} == {5: -1}


def test_a_void_turn_masks_its_episode_and_leaves_it_in_the_group():
    (kept,) = VoidTurns().keep([Group(task(), [dialogue(0, 1), dialogue(0, 1, valid=False)])], 0)
    assert [each.masked for each in kept.scored] == [False, True]


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ({"action": "<answer>1</answer>", "calls": 4, "failed_calls": 1}, 0.25),
        ({"action": "\\boxed{1}"}, 0.5),
        ({"action": "<answer>1</answer><answer>1</answer>", "calls": 1}, 0.5),
        ({"action": "<answer>1", "calls": 1}, 1),
    ],
)
def test_the_flaws_of_a_right_episode(last, expected):
    assert flaws(dialogue(0, 1, **last)) == expected


@pytest.mark.parametrize(("right", "kept_right"), [(8, 4), (12, 6), (15, 7), (14, 6), (1, 1), (2, 2)])
def test_resample_on_correct_keeps_the_ratio_and_the_cleanest(right, kept_right):
    episodes = [dialogue(float(n < right), seed=n, calls=20, failed_calls=16 - n) for n in range(16)]
    (kept,) = ResampleOnCorrect().keep([Group(task(), episodes), Group(task(), episodes[:1] * 4)], 0)
    assert len(kept.episodes) == 8
    assert sorted(each.seed for each in kept.episodes if each.score.succeeded) == list(range(right - kept_right, right))


def test_the_chance_of_a_fork_grows_with_the_entropy_of_the_turn_before():
    episode = dialogue(0, 0, 0, length=2)
    # Only each turn's first token counts: H = 0 + 0 for the first turn, and ln 2 for the second, over ln 16.
    top = [[1, 1e-30], [0.5, 0.5], [0.5, 0.5], [0.9, 0.1], [1, 1e-30], [1, 1e-30]]
    episode.measured[Old(TopLogprobs(2))] = np.log(top)
    chances = [EntropyBranch(k=2, tokens=1).chance(episode, turn, 16) for turn in (1, 2)]
    assert chances == pytest.approx([0.5, 0.5 + 0.2 * math.log(2) / math.log(16)])


def test_a_branch_keeps_the_turns_before_its_cut():
    whole = dialogue(1, 2, 3, length=2)
    at_turn, within, untrained = whole.branch(2, 9), whole.branch(3, 9), whole.branch(4, 9, trained=False)
    assert (at_turn.tokens, at_turn.stop_reason, len(at_turn.exchanges)) == ([1, 2, 2, 3], None, 1)
    assert (within.sampled, within.stop_reason, within.reply_start) == ([1, 2, 4], StopReason.ABORTED, 4)
    assert (untrained.sampled, untrained.response_start, len(untrained.exchanges)) == ([], 1, 2)
    assert untrained.response_length == 4


@pytest.mark.parametrize(("reflection", "pivot"), [("Turn 3: look first", 2), ("turn 9", 0), ("No idea", 0)])
def test_a_reflection_names_its_turn(reflection, pivot):
    assert ReflectRetry.pivot(reflection, 4) == pivot
