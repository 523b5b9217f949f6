import numpy as np
import pytest
from scipy import stats

from benchmarks.verdicts import ROUNDS, SHAPES, adaptive_verdicts, draw, draw_collapsing, fixed_verdicts, understated
from components.statistics.power import detectable_difference, seeds_needed
from components.statistics.significance import difference_p, holm, largest_share
from components.statistics.verdict import Method, judge, possible_failures


def bound(experiments: int) -> float:
    """5%, and three standard errors of the simulation."""
    return 0.05 + 3 * (0.05 * 0.95 / experiments) ** 0.5


def test_welch_by_hand() -> None:
    # t = 2 / sqrt(1/3) with 2 degrees of freedom, for which p = 1 - t / sqrt(2 + t^2) = 1 - sqrt(12/14).
    assert difference_p(np.array([1.0, 2, 3]), np.zeros(3)) == pytest.approx(1 - (12 / 14) ** 0.5)


def test_scores_that_never_vary_by_hand() -> None:
    assert difference_p(np.full(3, 0.1), np.full(4, 0.1)) == 1
    # Of the 35 ways to call 3 of 7 runs ours, one takes the highest three and one the lowest.
    assert difference_p(np.full(3, 0.7), np.full(4, 0.1)) == 2 / 35


def test_the_statistic_is_welchs_and_the_smaller_sample_gives_the_degrees_of_freedom() -> None:
    x, y = np.array([0.3, 0.9, 0.75]), np.array([0.1, 0.2, 0.25, 0.4, 0.33])
    statistic = stats.ttest_ind(x, y, equal_var=False).statistic
    assert difference_p(x, y) == difference_p(y, x) == pytest.approx(2 * stats.t.sf(statistic, df=2))


def test_holm_by_hand() -> None:
    # Sorted: 0.01 * 3, 0.03 * 2, and 0.04 * 1 raised to the one before it.
    assert holm(np.array([0.04, 0.01, 0.03])) == pytest.approx([0.06, 0.03, 0.06])
    assert holm(np.array([0.6, 0.7])).tolist() == [1, 1]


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
    # At 80% power, Student's test needs 17 seeds each for a gap of one standard deviation, and 64 for half of one.
    # Half the degrees of freedom cost one more.
    unit = np.array([-1.0, 0, 1])
    assert [seeds_needed(unit + gap, unit, 0.05) for gap in (1, 0.5, 0.01, 0)] == [18, 65, None, None]
    many = np.arange(64) / np.arange(64).std(ddof=1)
    assert detectable_difference(many, many, 0.05) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("seeds", [3, 4])
def test_the_detectable_difference_is_detected_four_times_in_five(seeds: int) -> None:
    unit = np.arange(seeds) / np.arange(seeds).std(ddof=1)
    winners, _ = fixed_verdicts(draw("normal", 2000, 2, seeds, detectable_difference(unit, unit, 0.05) or 0))
    assert np.mean(winners == 0) == pytest.approx(0.8, abs=0.04)


def test_the_simulation_judges_as_compare_does() -> None:
    scores = draw("skewed", 60, 3, 5, 3)
    verdicts = [judge({str(method): seeds for method, seeds in enumerate(held)}) for held in scores.tolist()]
    assert [int(verdict.winner or -1) for verdict in verdicts] == fixed_verdicts(scores)[0].tolist()
    assert {verdict.winner for verdict in verdicts} == {"0", None}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("methods", [2, 6])
@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_equal_methods_rarely_have_a_winner(shape: str, methods: int, seeds: int) -> None:
    experiments = 5000
    winners, any_pair = fixed_verdicts(draw(shape, experiments, methods, seeds, 0))
    assert np.mean(winners >= 0) <= bound(experiments)
    if shape == "normal":
        assert any_pair.mean() <= bound(experiments)
        assert adaptive_verdicts(draw(shape, 200, methods, seeds * ROUNDS, 0))[1].mean() <= bound(200)


@pytest.mark.parametrize("seeds", range(3, 11))
@pytest.mark.parametrize("spread", [1, 4, 100])
def test_unequal_spreads_name_no_more_false_winners(seeds: int, spread: int) -> None:
    winners, _ = fixed_verdicts(draw("normal", 50_000, 2, seeds, 0) * [[1], [spread]])
    assert np.mean(winners >= 0) <= bound(50_000)


@pytest.mark.parametrize("seeds", [4, *(pytest.param(n, marks=pytest.mark.slow) for n in (3, 5, 6, 7, 8, 9, 10))])
def test_unequal_spreads_name_no_more_false_winners_with_adaptive_seeds(seeds: int) -> None:
    winners, _ = adaptive_verdicts(draw("normal", 3000, 2, seeds * ROUNDS, 0) * [[1], [4]])
    assert np.mean(winners >= 0) <= bound(3000)


def test_five_seeds_find_a_lead_of_two_deviations() -> None:
    winners, _ = fixed_verdicts(draw("normal", 20_000, 2, 5, 2))
    assert np.mean(winners == 0) >= 0.6


def test_the_share_of_failures_that_seeds_could_miss() -> None:
    assert largest_share(0, 2, 0.04) == pytest.approx(0.8)  # Two seeds both miss it with a chance of 0.2 * 0.2.
    assert largest_share(1, 2, 0.19) == pytest.approx(0.9)  # At least one misses it with a chance of 1 - 0.9 * 0.9.
    assert largest_share(2, 2, 0.05) == 1
    words = possible_failures({"a": [0.9, 0.3], "b": [0.4, 0.5], "c": [0.0, 0.1]}, "a", 0.05)
    assert words.startswith("1 of the winner's 2 seeds did worse than the runner-up's mean, but up to 98% of")


@pytest.mark.parametrize("seeds", range(3, 21))
def test_a_winner_that_may_collapse_is_rarely_said_to_be_safer_than_it_is(seeds: int) -> None:
    assert understated(draw_collapsing(20_000, seeds)) <= bound(20_000)
