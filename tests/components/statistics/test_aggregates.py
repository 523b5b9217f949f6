import numpy as np
import pytest

from benchmarks.verdicts import coverage
from components.statistics.aggregates import (
    Interval,
    iqm,
    iqm_interval,
    mean,
    mean_interval,
    performance_profile,
    prob_improvement,
)


def tasks(*scores: list[float]) -> list[np.ndarray]:
    return [np.array(runs, dtype=float) for runs in scores]


def test_mean_weighs_tasks_equally() -> None:
    assert mean(tasks([1, 2, 3], [10])) == 6  # (2 + 10) / 2


def test_iqm_pools_tasks_and_drops_a_quarter_at_each_end() -> None:
    assert iqm(tasks([0, 1, 2, 100], [3, 4, 5, -50])) == 2.5  # The mean of 1, 2, 3 and 4.
    assert iqm(tasks([1, 2, 9])) == 4  # floor(3/4) = 0 are dropped.
    assert iqm(tasks([1, 2, 3, 7, 99])) == 4


def interval_of(kind, *scores: list[float]) -> Interval:
    return kind(tasks(*scores), np.array(scores, dtype=float).T)


def test_the_interval_of_a_mean_by_hand() -> None:
    # The standard error is sqrt(3) / sqrt(3), and t with 2 degrees of freedom has its 97.5% point at 4.303.
    assert interval_of(mean_interval, [0, 0, 3]) == pytest.approx((1, 1 - 4.303, 1 + 4.303), abs=1e-3)


def test_a_seed_counts_once_however_many_data_sets_it_is_scored_on() -> None:
    for kind in (mean_interval, iqm_interval):
        assert interval_of(kind, *[[0, 1, 3, 7]] * 5) == pytest.approx(interval_of(kind, [0, 1, 3, 7]))


def test_the_interval_of_an_iqm_by_hand() -> None:
    # Winsorised, the scores are 2, 2, 3, 7, 7, whose squared deviations sum to 26.8. Three of five are kept.
    margin = 4.303 * (26.8 / (3 * 2) * 5 / 4) ** 0.5
    assert interval_of(iqm_interval, [1, 2, 3, 7, 99]) == pytest.approx((4, 4 - margin, 4 + margin), abs=1e-3)


@pytest.mark.parametrize("seeds", [3, 4, 5, 10])
def test_intervals_hold_the_truth_as_often_as_they_say(seeds: int) -> None:
    assert min(coverage(1000, seeds)) >= 0.95 - 3 * (0.05 * 0.95 / 1000) ** 0.5


def test_one_run_or_equal_runs_have_no_interval() -> None:
    assert interval_of(iqm_interval, [0.3]) == interval_of(mean_interval, [0.3, 0.3]) == Interval(0.3, None, None)
    assert prob_improvement(tasks([1]), tasks([0, 2])) == Interval(0.5, None, None)


def test_probability_of_improvement_counts_ties_half() -> None:
    # First task: 1 v 2, 1 v 3, 3 v 2, 3 v 3 give (0 + 0 + 1 + 0.5) / 4. Second task: 1.
    assert prob_improvement(tasks([1, 3], [5, 6]), tasks([2, 3], [0, 0])).value == (0.375 + 1) / 2


def test_three_seeds_that_all_win_prove_no_certainty() -> None:
    assert prob_improvement(tasks([4, 5, 6]), tasks([1, 2, 3])) == pytest.approx((1, 0.025 ** (1 / 3), 1))


def test_profile_counts_scores_strictly_above() -> None:
    share, low, high = performance_profile(tasks([0.2, 0.4], [0.4, 0.8]), np.array([0, 0.2, 0.4, 0.8]))
    assert share.tolist() == [1, 0.75, 0.25, 0]
    assert (low[0], high[0], low[-1], high[-1]) == pytest.approx((0.025**0.5, 1, 0, 1 - 0.025**0.5))
