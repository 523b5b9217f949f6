import math

import numpy as np
import pytest

from components.errors import ConfigError
from components.statistics.adastop import Decided, adastop

HIGH, LOW = [0.8, 0.9, 0.85], [0.1, 0.2, 0.15]


def test_every_method_is_asked_for_its_first_round() -> None:
    decision = adastop({"a": [], "b": []}, seeds_per_round=3, max_rounds=4)
    assert (decision.rounds, decision.needs_seeds, decision.winner) == (0, ["a", "b"], None)


def test_three_seeds_decide_nothing_in_one_round_but_can_in_two() -> None:
    # The smallest p is 2/20 after one round and 2/400 after two; 0.0125 and 0.025 may be spent by then.
    assert adastop({"a": [HIGH], "b": [LOW]}, seeds_per_round=3, max_rounds=4).needs_seeds == ["a", "b"]
    decision = adastop({"a": [LOW, LOW], "b": [HIGH, HIGH]}, seeds_per_round=3, max_rounds=4)
    assert (decision.decided, decision.needs_seeds, decision.winner) == ([Decided("b", "a", 2)], [], "b")
    assert decision.summary.startswith("b wins on these seeds, after 2 rounds")


def test_a_decided_method_gets_no_more_seeds_and_stays_decided() -> None:
    scores = {"a": [HIGH] * 2, "b": [LOW] * 2, "c": [LOW] * 2}
    decision = adastop(scores, seeds_per_round=3, max_rounds=3)
    assert (decision.winner, decision.undecided, decision.needs_seeds) == ("a", [("b", "c")], ["b", "c"])
    final = adastop(scores | {"b": [LOW] * 3, "c": [LOW] * 3}, seeds_per_round=3, max_rounds=3)
    assert (final.rounds, final.decided, final.needs_seeds) == (3, decision.decided, [])


@pytest.mark.parametrize("score", [0.0, 0.1, 1.0])
def test_equal_scores_spend_the_budget_without_a_winner(score: float) -> None:
    decision = adastop({"a": [[score] * 3] * 3, "b": [[score] * 3] * 3}, seeds_per_round=3, max_rounds=3)
    assert (decision.winner, decision.needs_seeds) == (None, [])
    assert decision.summary.startswith("No difference detected")


def test_rounds_that_lost_runs_still_count() -> None:
    scores = {"a": [HIGH[:2], [], HIGH], "b": [LOW, LOW, LOW]}
    assert adastop(scores, seeds_per_round=3, max_rounds=3).decided == [Decided("a", "b", 3)]


def test_a_noisy_method_does_not_beat_a_steady_one_by_relabelling_alone() -> None:
    # All five lie above the other's, which 2 of 252 labellings do. But t = 1.3 with 4 degrees of freedom.
    noisy, steady = [0.31, 0.31, 0.32, 0.32, 0.54], [0.300, 0.301, 0.302, 0.303, 0.304]
    assert adastop({"a": [noisy], "b": [steady]}, seeds_per_round=5, max_rounds=1).winner is None


def test_the_level_is_two_sided() -> None:
    # A bound from signed differences would give about 0.4 here.
    draws = np.random.default_rng(0).normal(size=(500, 2, 3, 4)).tolist()
    decisions = [adastop({"a": a, "b": b}, seeds_per_round=4, max_rounds=3, alpha=0.2) for a, b in draws]
    assert 0.15 < np.mean([decision.winner is not None for decision in decisions]) < 0.25


def test_hopeless_settings_and_bad_scores_are_refused() -> None:
    with pytest.raises(ConfigError, match="can never reach"):
        adastop({"a": [], "b": []}, seeds_per_round=3, max_rounds=1)
    with pytest.raises(ConfigError, match="two methods"):
        adastop({"a": []}, seeds_per_round=3, max_rounds=3)
    with pytest.raises(ValueError, match="finite"):
        adastop({"a": [[math.nan]], "b": []}, seeds_per_round=3, max_rounds=3)
