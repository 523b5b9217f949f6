import numpy as np
import pytest

from components.statistics.aggregates import (
    Interval,
    iqm,
    mean,
    performance_profile,
    prob_improvement,
    stratified_bootstrap,
)


def tasks(*scores: list[float]) -> list[np.ndarray]:
    return [np.array(runs, dtype=float) for runs in scores]


def test_mean_weighs_tasks_equally() -> None:
    assert mean(tasks([1, 2, 3], [10])) == 6  # (2 + 10) / 2


def test_iqm_pools_tasks_and_drops_a_quarter_at_each_end() -> None:
    assert iqm(tasks([0, 1, 2, 100], [3, 4, 5, -50])) == 2.5  # The mean of 1, 2, 3 and 4.
    assert iqm(tasks([1, 2, 9])) == 4  # floor(3/4) = 0 are dropped.
    assert iqm(tasks([1, 2, 3, 7, 99])) == 4


def test_bootstrap_resamples_within_tasks() -> None:
    # Across tasks, resamples would range from 0 to 1.
    assert stratified_bootstrap(tasks([0, 0], [1, 1]), mean) == Interval(0.5, 0.5, 0.5)
    # All three draws are the 3 in 1 of 27 resamples, which is more than 2.5%.
    assert stratified_bootstrap(tasks([0, 0, 3]), mean) == Interval(1, 0, 3)


def test_bootstrap_approaches_the_normal_interval() -> None:
    scores = np.tile([0.0, 1.0], 50)
    assert stratified_bootstrap([scores], mean, 5000) == pytest.approx((0.5, 0.402, 0.598), abs=0.011)


def test_one_run_has_no_interval() -> None:
    assert stratified_bootstrap(tasks([0.3]), iqm) == Interval(0.3, None, None)
    assert prob_improvement(tasks([1]), tasks([0, 2])) == Interval(0.5, None, None)


def test_probability_of_improvement_counts_ties_half() -> None:
    # First task: 1 v 2, 1 v 3, 3 v 2, 3 v 3 give (0 + 0 + 1 + 0.5) / 4. Second task: 1.
    result = prob_improvement(tasks([1, 3], [5, 6]), tasks([2, 3], [0, 0]))
    assert result == ((0.375 + 1) / 2, 0.5, 1.0)


def test_profile_counts_scores_strictly_above() -> None:
    share, low, high = performance_profile(tasks([0.2, 0.4], [0.4, 0.8]), np.array([0, 0.2, 0.4, 0.8]))
    assert share.tolist() == [1, 0.75, 0.25, 0]
    assert (low.tolist(), high.tolist()) == ([1, 0.5, 0, 0], [1, 1, 0.5, 0])
