import math
from dataclasses import replace

import pytest
import torch
from pytest import approx

from components.errors import DataError
from components.guidance.adaptive_hint import AdaptiveHint
from components.guidance.guide import Guide
from components.guidance.irt_hint import IrtHint, next_share
from components.guidance.oracle_prefix import OraclePrefix
from components.guidance.rubric_scaffold import RubricScaffold
from components.guidance.supervised import AdaptiveSftRl, InterleavedSft
from components.guidance.teachers import HybridPolicy, MultiTeacher
from components.losses.base import TokenStats
from components.losses.imitation import Imitation, MixtureRatio, ShapedImitation
from components.rollouts.group import GroupRollout
from components.types import Author, Source
from components.utils.vocabulary import Entropy
from tests.plans import TEXT, Scripted, plan, task

EASY, HARD = task("easy", "0", "abcdefg0"), task("hard", "1", "abcdefg1")


def solves_after(hint):
    return Scripted(lambda context, episode: "1" if hint in context else "0")


def guided(guidance, tasks, sampler=None, **changes):
    made = guidance.adjust(plan(tasks, sampler, **changes))
    rollouts = guidance.roll_out(GroupRollout(), made)
    return rollouts.groups, rollouts


def started(guidance):
    guidance.start([EASY, HARD])
    return guidance


def written_by(episode, author):
    return TEXT.decode([token for token, own in zip(episode.tokens, episode.authors, strict=True) if own == author])


def test_an_adaptive_hint_grows_until_it_helps_and_is_marked():
    (easy, hard), rollouts = guided(AdaptiveHint(lead=":"), [EASY, HARD], solves_after("abc"))
    assert (easy.attempts, hard.attempts, hard.pass_rate) == ([True] * 4, [], 1)
    assert {written_by(episode, Author.HINT) for episode in hard.episodes} == {":abcd"}
    assert [(group.attempts, group.pass_rate) for group in rollouts.replaced] == [([False] * 4, 0), ([], 0)]


def test_a_hint_that_does_not_fit_the_prompts_limit_is_cut():
    (group,), _ = guided(AdaptiveHint((0.9,)), [replace(HARD, solution="x" * 999)])
    assert 150 < group.episodes[0].prompt_length <= 200


def test_guides_samples_are_trained_without_their_hint():
    (easy, hard), _ = guided(Guide(lead=":"), [EASY, HARD], solves_after("abc"))
    assert (len(easy.episodes), hard.rewards, hard.attempts) == (4, [0] * 4 + [1] * 4, [False] * 4)
    last = hard.episodes[-1]
    assert (TEXT.decode(last.tokens), TEXT.decode(last.sampling_prompt)) == ("hard1", "hard:abcd")
    assert last.source == Source.BORROWED


def test_the_fitted_hint_gives_even_odds():
    points = [(h, 1 / (1 + math.exp(-16 * (h - 0.4)))) for h in (0.1, 0.3, 0.5, 0.7)]
    assert next_share(points, 0.5) == approx(0.4, abs=0.01)
    assert next_share([(0.8, 1.0)], 0.5) < 0.5 < 0.8 < next_share([(0.8, 0.0)], 0.5)


def test_irt_rounds_close_in_on_the_hint_that_is_needed_and_pool():
    guidance = started(IrtHint())
    (group,), rollouts = guided(guidance, [HARD], solves_after("abcde"))
    hints = [written_by(episode, Author.HINT) for episode in group.episodes[::4]]
    assert (len(group.episodes), hints[0], 0 < group.pass_rate < 1) == (16, "abcdefg", True)
    assert 0.35 < guidance.state_dict()["shares"]["hard"] < 0.7
    assert all(episode.length == 1 and episode.response[:-1] in hints for episode in group.episodes)
    (batch,) = rollouts.auxiliary
    assert not batch.own_step
    assert {written_by(episode, Author.TEACHER) for episode in batch.groups[0].episodes} == set(hints)


def test_the_shortest_prefix_that_works_is_found_once_and_trained_beside_the_plain_prompt():
    guidance = started(OraclePrefix((0.25, 0.5, 0.75), ":"))
    for searched in (1, 0):
        groups, rollouts = guided(guidance, [EASY, HARD], solves_after("abc"))
        assert [written_by(group.episodes[0], Author.HINT) for group in groups] == ["", "", ":abcd"]
        assert len(rollouts.replaced) == searched
    guided(guidance := started(OraclePrefix()), [HARD])
    assert 0 < guidance.state_dict()["found"]["hard"] < 0.25


def test_the_scaffold_thins_out_over_the_group_and_the_run():
    of = task(rubric=["a", "b", "c", "d", "e", "f"])
    for progress, counts in ((0, [6, 4, 2, 0]), (0.2, [3, 2, 1, 0]), (0.4, [0] * 4)):
        (group,), _ = guided(RubricScaffold(), [of], sampler := Scripted(), progress=progress)
        assert [context.count("\n- ") for context in sampler.contexts] == counts
        assert {TEXT.decode(episode.tokens) for episode in group.episodes} == {"t0"}


def test_the_likeliest_correct_teachers_replace_samples_where_all_failed():
    of = replace(HARD, columns={"solutions": ["best 1", "wrong 2", "good 1"]})
    sampler = Scripted(read=lambda episode: {"best ": 0.9, "good ": 0.5}.get(TEXT.decode(episode.tokens)[4:-1], 0.1))
    (easy, hard), rollouts = guided(MultiTeacher(), [EASY, of], sampler)
    assert [episode.response for episode in easy.episodes + hard.episodes] == ["0"] * 6 + ["best 1", "good 1"]
    assert (hard.episodes[-1].tokens[-1], hard.episodes[-1].authors[-1]) == (TEXT.end_token, Author.TEACHER)
    assert (hard.attempts, len(rollouts.replaced[0].episodes)) == ([False] * 2, 2)


def test_every_hybrid_group_has_one_solution():
    groups, _ = guided(HybridPolicy(), [EASY, HARD])
    assert [[each.source for each in group.episodes] for group in groups] == [[Source.SAMPLED] * 3 + [Source.GIVEN]] * 2


def test_unsolved_tasks_wait_for_a_supervised_step():
    guidance = started(InterleavedSft(size=2))
    auxiliary = [guided(guidance, [EASY, HARD])[1].auxiliary for _ in range(3)]
    assert [[group.task for batch in own for group in batch.groups] for own in auxiliary] == [[], [HARD] * 2, []]


def test_the_chance_of_a_supervised_step_by_hand():
    guidance, supervised = started(AdaptiveSftRl(warmup=1, gamma=0.5)), []
    for step in range(1, 201):
        groups, rollouts = guided(guidance, [HARD], step=step, seed=step)
        assert bool(groups) != bool(rollouts.auxiliary)
        guidance.observe({"optim/grad_norm": 4.0 if step == 1 else 99.0 if groups else 1.0})
        supervised.append(not groups)
    assert guidance.step_metrics()["guidance/supervised_chance"] == approx(1 / (1 + 0.5 * 4))
    assert (supervised[0], sum(supervised) / 200) == (True, approx(1 / 3, abs=0.08))


@pytest.mark.parametrize(
    ("loss", "value", "gradient"),
    [
        (Imitation(2, 0.1), 2 * (-math.log(0.36) - 0.1 * 3), -2),
        (ShapedImitation(0.12), -2 * 0.75, -2 * 0.75 * 0.25),
        # (1 - 0.36)^0.5 = 0.8, and the mixture is 0.2 + 0.6.
        (MixtureRatio(), -2 * 0.8 * 2 * 0.36 / 0.8, -2 * 0.8 * 2 * 0.36 / 0.8),
    ],
)
def test_the_losses_of_demonstrations_by_hand(loss, value, gradient):
    logprobs, one = torch.tensor([0.36]).log().requires_grad_(), torch.ones(1)
    tokens = TokenStats(logprobs, (0.2 * one).log(), one, 2 * one, *[one] * 5, {Entropy(gradient=True): 3 * one})
    (found := loss(tokens).values.sum()).backward()
    assert (found.item(), logprobs.grad.item()) == approx((value, gradient))


def test_guidance_without_solutions_is_refused():
    with pytest.raises(DataError, match=r"data\.solution_column"):
        AdaptiveHint().start([task()])
