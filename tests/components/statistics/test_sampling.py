import itertools
import json
from typing import Any

import numpy as np
import pytest

from components.statistics.sampling import majority_vote, mean_estimate, pass_at_k, share_estimate, summarise


def problem(verdicts: list[bool | None], category: str | None = None) -> dict[str, Any]:
    samples = [
        {
            "final_answer": "right" if verdict else f"wrong {index}",
            "correct": verdict,
            "reward": None if verdict is None else float(verdict),
            "tokens": 10 if verdict else 20,
            "stop_reason": "length" if verdict is False else "stop",
        }
        for index, verdict in enumerate(verdicts)
    ]
    return {"task_id": "t", "category": category, "samples": samples}


def test_pass_at_k_by_hand() -> None:
    assert pass_at_k(5, 2, 2) == pytest.approx(0.7)  # 1 - C(3,2)/C(5,2) = 1 - 3/10
    assert pass_at_k(5, 0, 5) == 0
    assert pass_at_k(5, 2, 4) == 1
    assert pass_at_k(4096, 1, 1024) == 0.25


def test_pass_at_k_is_the_mean_over_all_draws() -> None:
    draws = list(itertools.combinations([True, True, False, False, False, False, False], 3))
    assert pass_at_k(7, 2, 3) == pytest.approx(sum(map(any, draws)) / len(draws))


@pytest.mark.parametrize("arguments", [(4, 1, 5), (4, 1, 0), (4, 5, 1), (4, -1, 1)])
def test_pass_at_k_refuses_what_it_cannot_estimate(arguments: tuple[int, int, int]) -> None:
    with pytest.raises(ValueError, match="not defined"):
        pass_at_k(*arguments)


def test_majority_shares_ties_and_ignores_missing_answers() -> None:
    assert majority_vote(["1", "2", "2"], [True, False, False]) == 0
    assert majority_vote(["1", "2"], [True, False]) == 0.5
    assert majority_vote([None, None, "1"], [False, False, True]) == 1
    assert majority_vote([None], [False]) == 0


def test_one_sample_per_problem_gives_wilsons_interval() -> None:
    # (0.8 + 0.1921 -+ 1.96 * sqrt(0.016 + 0.0096)) / 1.3841
    assert share_estimate([1] * 8 + [0] * 2) == pytest.approx(
        {"value": 0.8, "low": 0.4902, "high": 0.9433, "problems": 10}, abs=1e-4
    )
    assert share_estimate([0] * 10) == pytest.approx({"value": 0, "low": 0, "high": 0.2775, "problems": 10}, abs=1e-4)


def test_mean_has_a_t_interval() -> None:
    # 2 -+ 4.303 * 1 / sqrt(3)
    assert mean_estimate([1, 2, 3]) == pytest.approx({"value": 2, "low": -0.484, "high": 4.484, "problems": 3}, 1e-3)
    assert mean_estimate([7]) == {"value": 7, "low": None, "high": None, "problems": 1}


def test_interval_covers_the_truth_when_problems_differ_in_difficulty() -> None:
    rng = np.random.default_rng(0)
    evaluations = rng.binomial(8, rng.beta(0.5, 1.5, (1000, 50))) / 8
    estimates: list[Any] = [share_estimate(list(values)) for values in evaluations]
    assert 0.93 < np.mean([estimate["low"] <= 0.25 <= estimate["high"] for estimate in estimates]) < 0.98


def test_summary_leaves_out_unscored_samples_and_counts_them() -> None:
    summary = summarise(
        [problem([True, True, False], "add"), problem([False, None, False], "mul"), problem([None] * 3, "mul")]
    )
    assert (summary["problems"], summary["samples"], summary["unscored"]) == (3, 9, 4)
    assert summary["pass_at_1"]["value"] == pytest.approx(1 / 3)  # (2/3 + 0) / 2
    assert {k: (at["value"], at["problems"]) for k, at in summary["pass_at_k"].items() if k > 1} == {
        2: (0.5, 2),
        3: (1.0, 1),
    }
    assert summary["majority"]["value"] == 0.5
    assert summary["truncated"]["value"] == pytest.approx(1 / 3)  # (1/3 + 2/3 + 0) / 3
    assert summary["length"]["value"] == pytest.approx((40 / 3 + 20 + 20) / 3)
    assert summary["categories"]["add"]["pass_at_1"]["value"] == pytest.approx(2 / 3)
    json.dumps(summary, allow_nan=False)


def test_summary_without_verdicts_or_answers_has_no_accuracy_or_vote() -> None:
    assert summarise([])["length"] is None
    assert summarise([problem([None])])["pass_at_1"] is None
    assert summarise([{"samples": [{"correct": True, "final_answer": None}]}])["majority"] is None
