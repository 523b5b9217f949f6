import pytest

from components.statistics.support import Support, crossing, pass_at_k_changes, support_dynamics

YES, NO = True, False


def test_rates_match_the_published_example() -> None:
    support = Support(kept=2388, gained=48, lost=175, unsolved=0)
    rates = (support.retention, support.discovery, support.score, support.net_change)
    assert rates == pytest.approx((0.93, 0.02, 0.04, -0.05), abs=0.005)


def test_counts_use_shared_problems_and_equal_budgets() -> None:
    before = {"kept": [NO, YES], "lost": [YES, NO], "gained": [NO, NO], "short": [NO], "unscored": [], "old": [YES]}
    after = {"kept": [YES, YES], "lost": [NO, NO], "gained": [NO, YES], "short": [NO, YES], "unscored": [YES]}
    assert support_dynamics(before, after) == Support(kept=1, gained=1, lost=1, unsolved=1)


def test_rates_without_solved_problems_are_undefined() -> None:
    support = Support(0, 0, 0, 5)
    assert (support.retention, support.discovery, support.score, support.net_change) == (None,) * 4


def test_a_sharpened_model_is_overtaken_at_large_k() -> None:
    before = {"a": [YES, NO, NO, NO], "b": [YES, NO, NO, NO]}  # pass@k is k/4.
    after = {"a": [YES] * 4, "b": [NO] * 4}  # pass@k is 1/2.
    changes = pass_at_k_changes([(before, after)])
    assert [(c.k, c.before, c.after, c.gain["value"]) for c in changes] == [
        (1, 0.25, 0.5, 0.25),
        (2, 0.5, 0.5, 0),
        (4, 1, 0.5, -0.5),
    ]
    assert crossing(changes) == (changes[0], changes[2])
    assert crossing(changes[:2]) is None


def test_seeds_are_averaged_within_a_problem() -> None:
    [change] = pass_at_k_changes([({"a": [NO]}, {"a": [YES]}), ({"a": [NO]}, {"a": [NO]})])
    assert (change.after, change.gain["problems"]) == (0.5, 1)
    assert pass_at_k_changes([]) == []
