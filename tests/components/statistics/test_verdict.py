import numpy as np
import pytest
from scipy import stats

from benchmarks.verdicts import ROUNDS, SHAPES, adaptive_verdicts, draw, fixed_verdicts
from components.statistics.power import detectable_difference, seeds_needed
from components.statistics.significance import holm, permutation_p, smallest_permutation_p, welch_p
from components.statistics.verdict import Method, choose_test, judge


def test_welch_by_hand() -> None:
    # t = 2 / sqrt(1/3) with 2 degrees of freedom, for which p = 1 - t / sqrt(2 + t^2) = 1 - sqrt(12/14).
    assert welch_p(np.array([1.0, 2, 3]), np.zeros(3)) == pytest.approx(1 - (12 / 14) ** 0.5)


def test_permutation_by_hand() -> None:
    # Of the 20 splits of 1..6, the sums 15, 14, 7 and 6 are as far from 10.5 as 14 is.
    assert permutation_p(np.array([3.0, 5, 6]), np.array([1.0, 2, 4])) == 4 / 20
    assert permutation_p(np.full(3, 0.1), np.full(4, 0.1)) == 1
    assert permutation_p(np.full(3, 0.7), np.full(4, 0.1)) == smallest_permutation_p(3, 4) == 1 / 35


def test_unequal_samples_agree_with_scipy() -> None:
    x, y = np.array([0.3, 0.9, 0.75]), np.array([0.1, 0.2, 0.25, 0.4, 0.33])
    assert welch_p(x, y) == pytest.approx(stats.ttest_ind(x, y, equal_var=False).pvalue)
    exact = stats.permutation_test(
        (x, y), lambda a, b: abs(stats.ttest_ind(a, b, equal_var=False).statistic), alternative="greater"
    )
    assert permutation_p(x, y) == pytest.approx(exact.pvalue)


def test_holm_by_hand() -> None:
    # Sorted: 0.01 * 3, 0.03 * 2, and 0.04 * 1 raised to the one before it.
    assert holm(np.array([0.04, 0.01, 0.03])) == pytest.approx([0.06, 0.03, 0.06])
    assert holm(np.array([0.6, 0.7])).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("seeds", "test"),
    [([3, 3], Method.WELCH), ([4, 4], Method.PERMUTATION), ([4] * 3, Method.WELCH), ([6] * 6, Method.PERMUTATION)],
)
def test_permutation_is_used_where_it_can_reach_the_level(seeds: list[int], test: Method) -> None:
    assert choose_test(seeds, 0.05) is test


def test_a_winner_beats_every_other() -> None:
    high, low = [0.90, 0.91, 0.92], [0.10, 0.11, 0.12]
    assert judge({"a": low, "b": high, "c": low}).winner == "b"
    assert judge({"a": low, "b": high, "c": high}).winner is None


def test_one_seed_of_any_method_leaves_no_winner() -> None:
    assert judge({"a": [1.0], "b": [0.0]}).pairs == []
    verdict = judge({"a": [0.90, 0.91, 0.92], "b": [0.10, 0.11, 0.12], "c": [0.0]})
    assert (verdict.winner, [pair.differs for pair in verdict.pairs]) == (None, [True])


def test_scores_without_spread_get_the_exact_test() -> None:
    [pair] = judge({"a": [0.1 + 0.2, 0.3, 0.3], "b": [0.1] * 3}).pairs
    assert (pair.test, pair.p, pair.differs) == (Method.PERMUTATION, 0.1, False)
    assert judge({"a": [1.0] * 4, "b": [0.0] * 4}).winner == "a"
    assert detectable_difference(np.ones(3), np.zeros(3), 0.05) is None
    assert seeds_needed(np.ones(3), np.zeros(3), 0.05) == 4


def test_power_matches_the_textbook() -> None:
    # At 80% power, a gap of one standard deviation takes 17 seeds each, and half of one takes 64.
    unit = np.array([-1.0, 0, 1])
    assert [seeds_needed(unit + gap, unit, 0.05) for gap in (1, 0.5, 0.01, 0)] == [17, 64, None, None]
    many = np.arange(64) / np.arange(64).std(ddof=1)
    assert detectable_difference(many, many, 0.05) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("seeds", [3, 4])
def test_the_detectable_difference_is_detected_four_times_in_five(seeds: int) -> None:
    unit = np.arange(seeds) / np.arange(seeds).std(ddof=1)
    winners, _ = fixed_verdicts(draw("normal", 2000, 2, seeds, detectable_difference(unit, unit, 0.05) or 0))
    assert np.mean(winners == 0) == pytest.approx(0.8, abs=0.04)


def test_the_simulation_judges_as_compare_does() -> None:
    scores = draw("skewed", 60, 3, 5, 2.5)
    verdicts = [judge({str(method): seeds for method, seeds in enumerate(held)}) for held in scores.tolist()]
    assert [int(verdict.winner or -1) for verdict in verdicts] == fixed_verdicts(scores)[0].tolist()
    assert {verdict.winner for verdict in verdicts} == {"0", None}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("methods", [2, 6])
@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_equal_methods_rarely_have_a_winner(shape: str, methods: int, seeds: int) -> None:
    def bound(experiments: int) -> float:
        return 0.05 + 3 * (0.05 * 0.95 / experiments) ** 0.5

    experiments = 200 if (methods, seeds) == (6, 10) else 1500
    winners, any_pair = fixed_verdicts(draw(shape, experiments, methods, seeds, 0))
    assert np.mean(winners >= 0) <= bound(experiments)
    if shape == "normal":
        assert any_pair.mean() <= bound(experiments)
        assert adaptive_verdicts(draw(shape, 200, methods, seeds * ROUNDS, 0))[1].mean() <= bound(200)
