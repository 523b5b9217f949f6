import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from components.advantages.base import token_rewards
from components.selection import Selection
from components.shapers.against_start import CalibrateTransform, PreferenceAsReward
from components.shapers.consistency import ConsistencyBonus
from components.shapers.cosine_length import CosineLength
from components.shapers.diversity import DiversityBonus
from components.shapers.exploration import ExplorationReward
from components.shapers.grpo_lambda import GrpoLambda
from components.shapers.kimi_length import KimiLength
from components.shapers.laser import Laser, LaserD, targets
from components.shapers.overlong import OverlongPenalty
from components.shapers.perplexity import PerplexityBonus
from components.shapers.prm_clip_delta import PrmClipDelta
from components.shapers.repetition import RepetitionPenalty, looping_tokens
from components.types import Group, StopReason
from tests.plans import Scripted, plan, said, sized, task


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def of(*episodes):
    return [Group(task(), list(episodes))]


@pytest.mark.parametrize(
    ("shaper", "groups", "expected"),
    [
        # At a third of the limit, (1 + cos 60°) / 2 = 3/4.
        (CosineLength(), [sized((1, 30), (0, 30), (1, 90), (None, 5))], [0.875, -0.875, 0.5]),
        # u = 0.5, 0.25, -0.5 and -0.25.
        (KimiLength(), [sized((1, 10), (0, 20), (1, 50), (0, 40)), sized((1, 5), (0, 5))], [1.2, 0, 0.8, -0.1, 1, 0]),
        (KimiLength(warmup=1), [sized((1, 10), (1, 50))], [1, 1]),
        (Laser(target=1 / 3, needs_box=False), [sized((1, 30), (1, 31), (0, 5))], [1.5, 1, -0.5]),
        # Only the second group is in the top half. Its lengths stand at -1 and 1.
        (
            GrpoLambda(share=0.5),
            [sized((1, 9), (0, 1)), sized((1, 10), (1, 30), (0, 80))],
            [1, 0, 1 - 0.2 * sigmoid(-1), 1 - 0.2 * sigmoid(1), 0],
        ),
        (RepetitionPenalty(), of(said("0abcabcabc", reward=1), said("is 44"), said("abababab!")), [0.1, 0, 0]),
        (PerplexityBonus(), of(said("a", None, 1, -0.1), said("a", None, 1, -2), said("a")), [1.1, 4 / 3, -2 / 3]),
        (ExplorationReward(cost=0.1), [sized((1, 90), (0, 9))], [0.9, -1]),
        (ExplorationReward(0.1, "effort"), of(said("x" * 90, reward=1, parts={"effort": 0.5})), [0.8 * 0.9 + 0.1]),
        # Equal texts have a BLEU of 1, and texts without a common word one of 0.
        (
            DiversityBonus(),
            of(*(said(text, reward=r) for text, r in (("a b c d", 1), ("a b c d", 0), ("$x$ y", 1)))),
            [1 + 0.1 * 0.5, 0, 1 + 0.1 * (0.91 + 0.42)],
        ),
        (DiversityBonus(until=1), of(said("a", reward=1), said("b", reward=1)), [1, 1]),
    ],
)
def test_by_hand(shaper, groups, expected):
    assert list(shaper.shape(groups, plan(max_tokens=90))) == approx(expected)


def test_the_perplexity_bonus_steps_down():
    assert PerplexityBonus().shape(of(said("a", None, 1, -0.1)), plan(progress=0.6)) == approx([1 + 0.5 * 0.1])


def test_a_shaper_that_replaces_the_reward_keeps_what_an_earlier_one_added():
    groups = [sized((1, 100))]
    Selection({"first": OverlongPenalty(), "second": CosineLength()}, {}).shape(groups, plan())
    score = groups[0].episodes[0].score
    assert (score.reward, score.raw_reward, score.parts) == (0.5 - 1, 1, {"first": -1, "second": -0.5})


@given(st.text("ab", max_size=14))
def test_the_loop_is_the_one_that_trying_every_block_finds(text):
    repeats = [(size, n) for size in range(1, 8) for n in range(2, 15) if text.endswith(text[-size:] * n)]
    expected = max((size * n for size, n in repeats if size * n <= len(text)), default=0)
    assert looping_tokens(said(text), 1) == expected


def test_laser_d_by_hand():
    easy = sized((1, 5), (1, 15), (1, 25), (1, 35), (0, 45), (0, 55))
    medium = sized((1, 5), (1, 15), (0, 25), (0, 35), (0, 45), (0, 55))
    # m = 4 and 2, so a quarter and a half of the responses have to fit. Nothing is hard.
    assert targets([easy, medium], 6, 160) == [20, 30, 160]
    shaper, sampler = LaserD(explore=True, every=2, needs_box=False), Scripted(lambda context, episode: "abcdefghijk1")
    shaper.start([task()])
    batch = of(said("x" * 20, reward=1), said("x" * 21, reward=1), said("abcdefghijklmnopqrstu"))
    for step in (1, 2, 3):
        assert shaper.shape(batch, plan(sampler=sampler, max_tokens=160, step=step)) == [1.5, 1, 0]
        assert sampler.probed_tokens == (2 if step == 3 else 1) * 4 * 12
        assert (shaper.step_metrics()["laser_d/easy"], shaper.step_metrics()) == (20, {})


@pytest.mark.parametrize(("shaper", "long_and_wrong"), [(Laser(), -0.5), (LaserD(explore=True), 0)])
def test_laser_gives_minus_one_and_no_bonus_to_a_response_that_never_answers(shaper, long_and_wrong):
    working = "abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOP"
    cut_off = said(rf"\boxed{{2}} {working}")
    cut_off.stop_reason = StopReason.LENGTH
    right = [said(r"\boxed{1}", reward=1) for _ in range(12)]
    unanswered = [said("1", reward=1), said(working), said(rf"<think>\boxed{{1}} {working}"), cut_off]
    shaper.start([task()])
    made = plan(sampler=Scripted(lambda context, episode: r"\boxed{1} 1"), max_tokens=160)
    batch = of(*right, said(rf"{working} \boxed{{2}}"), *unanswered)
    assert shaper.shape(batch, made) == [1.5] * 12 + [long_and_wrong] + [-1] * 4


def test_rewards_against_the_starting_models_by_hand_which_answers_once():
    for shaper, expected in (
        (PreferenceAsReward(3), (sigmoid(1) + sigmoid(0) + sigmoid(-1)) / 3),
        (CalibrateTransform(3, 2), math.exp(2 * 1.5 / 3)),
        (CalibrateTransform(3, -2), -math.exp(-2 * 1.5 / 3)),
    ):
        theirs = [0.0, 1.0, 2.0]
        made = plan(sampler=Scripted(reward=lambda episode, theirs=theirs: theirs.pop()))
        assert shaper.shape([sized((1, 1))], made) == shaper.shape([sized((1, 1))], made) == approx([expected])


def test_consistency_by_hand():
    answers = {"a": 0.99, "b": 0.8, "c": 0.5}  # Capped at 0.95, their mean is 0.75.

    def probabilities(episode):
        return [answers.get(character, 0.01) for character in episode.response.replace("answer", "######")]

    episodes = [said(f"..<answer>{x}</answer>", reward=r) for x, r in (("a", 1), ("b", 1), ("c", 1), ("a", 0))]
    assert ConsistencyBonus().shape(of(*episodes), plan(sampler=Scripted(read=probabilities))) == [1.5, 1.5, 1, 0]


def test_clip_and_delta_by_hand():
    episode = said("a\nb\nc\nd", reward=1, steps=((2, 0.2), (4, 0.9), (6, 0.4), (7, 0.5)))
    # Their mean is 0.5, so the clipped scores are -0.3, 0, -0.1 and 0.
    Selection({"steps": PrmClipDelta()}, {}).shape(of(episode), plan())
    assert token_rewards(episode).tolist() == approx([0, -0.3, 0, 0.1, 0, -0.1, 1])
