from pathlib import Path
from typing import Any

import pytest

from orchestrator.reports.comparison import Options, load_comparison
from orchestrator.reports.fairness import find_warnings
from tests.orchestrator.reports.made_up import HIGH, LOW, RANDOM_REWARD, write_run, write_seeds, write_study


def warnings_of(root: Path, **options: Any) -> list[str]:
    return find_warnings(load_comparison([root], Options(**options)))


def test_a_fair_comparison_has_no_warning(tmp_path: Path) -> None:
    write_seeds(tmp_path, "math", HIGH)
    write_seeds(tmp_path, "random", LOW, **RANDOM_REWARD)
    assert warnings_of(tmp_path) == []
    [warning] = warnings_of(tmp_path, metric="reward/mean")
    assert "different rewards" in warning


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"eval_fingerprints": {"validation": "other"}}, "evaluated on different problems"),
        ({"settings": {"eval.temperature": 0.0}}, "eval.temperature (0 and 1)"),
        ({"settings": {"sampling.max_tokens": 128}}, "the length limit (128 and 64)"),
        ({"settings": {"verifier.name": "lenient"}}, "different verifiers"),
        ({"last_line": {"tokens/total": 40_000}}, "2.0 times the generated tokens"),
        ({"status": "failed"}, "1 failed run (other). Such runs tend to be the bad ones"),
        ({"status": "pruned"}, "1 pruned run"),
        ({"status": "running"}, "1 stopped run"),
        ({"score": None}, "1 run without eval/pass_at_1"),
        ({"last_line": {"eval/pass_at_1": None}}, "from before the last step in other"),
        ({"contamination": {"validation": {"checked": 200, "flagged": 5, "share": 0.025}}}, "5 of 200 evaluated"),
    ],
)
def test_each_unfairness_is_named(tmp_path: Path, other: dict[str, Any], words: str) -> None:
    write_run(tmp_path / "base", 0.5, eval_fingerprints={"validation": "usual"})
    options: dict[str, Any] = {"score": 0.6, "eval_fingerprints": {"validation": "usual"}} | other
    write_run(tmp_path / "other", **options | {"settings": {"optim.lr": 1e-5} | other.get("settings", {})})
    [warning] = warnings_of(tmp_path)
    assert words in warning


def test_a_winner_picked_on_the_reported_data(tmp_path: Path) -> None:
    write_study(tmp_path / "tested")
    write_study(tmp_path / "validated", last_line={})
    write_study(tmp_path / "tuned", final=False)
    assert warnings_of(tmp_path / "tested") == []
    assert "picked on the data that it is reported on" in warnings_of(tmp_path / "validated")[0]
    assert "picked on the runs that it is reported on" in warnings_of(tmp_path / "tuned")[-1]


def test_final_runs_on_tuning_seeds_and_unequal_tuning(tmp_path: Path) -> None:
    write_study(tmp_path / "study")
    write_run(tmp_path / "study/again", 0.5, seed=0, phase="final", last_line={"test/pass_at_1": 0.5})
    write_run(tmp_path / "baseline", 0.5, last_line={"test/pass_at_1": 0.5}, **RANDOM_REWARD)
    reuse, effort = warnings_of(tmp_path)
    assert "reuse seeds" in reuse and "5 tuning runs, and another 0" in effort


def test_a_damaged_run_is_left_out_without_its_full_path(tmp_path: Path) -> None:
    write_seeds(tmp_path, "math", HIGH)
    (tmp_path / "math-1/metrics.jsonl").write_text("{\n{}\n")
    (tmp_path / "math-2/config.yaml").unlink()
    first, second = warnings_of(tmp_path)
    assert first.startswith("math-1 is left out") and second.startswith("math-2 is left out")
    assert str(tmp_path) not in first + second
