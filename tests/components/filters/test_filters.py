from components.filters.adaptive_dynamic_sampling import AdaptiveDynamicSampling
from components.filters.difficulty_band import DifficultyBand
from components.filters.recompose import Recompose
from components.filters.reward_std import RewardStdFilter
from components.rollouts.base import Rollouts
from components.selection import Selection
from components.types import Source
from tests.plans import outcomes, plan, sized, task


def collect(each, groups, made):
    """The batch, and how many prompts each round asked for."""
    waiting, asked = iter(groups), []

    def roll_out(made):
        asked.append(made.prompts)
        return Rollouts([next(waiting) for _ in range(made.prompts)])

    return Selection({}, {"filter": each}).collect(roll_out, made), asked


def with_rate(correct):
    return outcomes(task(), *(n < correct for n in range(10)))


def test_the_band_refills_and_widens_where_it_holds_nothing(caplog):
    batch, asked = collect(DifficultyBand(), map(with_rate, [2, 3, 8, 7]), plan(prompts=2))
    assert ([group.pass_rate for group in batch.kept], asked, caplog.text) == ([0.3, 0.7], [2, 2], "")
    batch, _ = collect(DifficultyBand(max_rounds=2), map(with_rate, [0, 1, 10, 8]), plan(prompts=2))
    assert ([group.pass_rate for group in batch.kept], "nearest" in caplog.text) == ([0.8, 0.1], True)


def test_adaptive_rounds_by_hand():
    each = AdaptiveDynamicSampling()
    # One of 4 is kept, so 3 / (1/4) follow. Then 4 of 16 have been kept, and the next step begins with 4 / (1/4).
    assert collect(each, map(with_rate, [5, 0, 0, 0, 5, 5, 5, *[0] * 9]), plan(prompts=4))[1] == [4, 12]
    assert collect(each, map(with_rate, [5] * 16), plan(prompts=4))[1] == [16]
    batch, asked = collect(AdaptiveDynamicSampling(3), map(with_rate, [0] * 99), plan(prompts=2))
    assert (batch.kept, asked) == ([], [2, 8, 8])


def test_the_deviation_filter_by_hand():
    each = RewardStdFilter(decay=0.5, warmup=2, max_rounds=1)
    for spreads, kept in (((0, 0.8), 2), ((0.1, 0.3), 2), ((0.14, 0.16), 1)):  # The mean is 0.4, and then 0.3.
        groups = [outcomes(task(), -spread, spread) for spread in spreads]
        assert collect(each, groups, plan(prompts=2))[0].kept == groups[-kept:]


def test_recompose_trains_short_right_and_long_wrong_ones_first_and_the_rest_later():
    each = Recompose(share=0.5)
    each.start([task()])
    auxiliary = []
    for _ in range(3):
        batch, _ = collect(each, [sized((1, 9), (1, 2), (0, 3), (0, 8))], plan())
        assert [episode.length for episode in batch.kept[0].episodes] == [2, 8]
        auxiliary.append(batch.auxiliary)
    assert [len(own) for own in auxiliary] == [0, 0, 1]
    late = [
        (episode.length, episode.score.reward, episode.source) for g in auxiliary[2][0].groups for episode in g.episodes
    ]
    assert late == [(9, 1, Source.BORROWED), (3, 0, Source.BORROWED)] * 2
