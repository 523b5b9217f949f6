from pathlib import Path
from typing import Any

import pytest

from components.errors import ConfigError, RunError
from orchestrator.reports.comparison import Options, load_comparison
from orchestrator.reports.conclusion import Conclusion, conclude
from orchestrator.reports.report import build_report
from orchestrator.reports.sections import rollout_usage
from orchestrator.reports.sections.scores import aggregate
from orchestrator.runs.files import append_lines
from tests.orchestrator.reports.made_up import (
    CHOICES,
    HIGH,
    LOW,
    RANDOM_REWARD,
    write_run,
    write_seeds,
    write_study,
    write_study_record,
)


def conclusion_of(root: Path, math: Any, random: Any, **options: Any) -> Conclusion:
    write_seeds(root, "math", math)
    write_seeds(root, "random", random, **RANDOM_REWARD)
    return conclude(load_comparison([root], Options(**options)))


def test_a_clear_winner_is_named_with_its_test(tmp_path: Path) -> None:
    conclusion = conclusion_of(tmp_path, HIGH, LOW)
    assert (conclusion.winner, conclusion.headline) == ("reward=math", "reward=math wins on these seeds.")
    assert "by 0.500 (conservative Welch's t-test, 4 seeds each, p < 0.001)" in conclusion.explanation


def test_a_winner_comes_with_the_failures_that_its_seeds_could_have_missed(tmp_path: Path) -> None:
    # 0.368 ** 3 is 5%: three seeds may all miss what happens in 63.2% of runs.
    conclusion = conclusion_of(tmp_path, HIGH[:3], LOW)
    assert "None of the winner's 3 seeds did worse than the runner-up's mean, but up to 64%" in conclusion.explanation
    verdict = {"winner": "a", "rounds": 2, "summary": "a wins.", "scores": {"a": [[1, 1, 1], [1, 1]], "b": [[2]]}}
    write_study_record(tmp_path, adastop=verdict, objectives=[{"metric": "eval/loss", "direction": "minimize"}])
    explanation = conclude(load_comparison([tmp_path], Options())).explanation
    assert "None of the winner's 5 seeds" in explanation and "up to 46%" in explanation


def test_an_accuracys_interval_stays_within_what_is_possible(tmp_path: Path) -> None:
    write_seeds(tmp_path, "math", [0.7, 1.0, 1.0])
    [(mean, _)] = aggregate(load_comparison([tmp_path], Options()))
    assert mean == pytest.approx((0.9, 0.9 - 4.303 * 0.1, 1), abs=1e-3)


def test_so_does_that_of_a_further_set(tmp_path: Path) -> None:
    write_seeds(tmp_path, "math", [0.7, 1.0, 1.0])
    for file in tmp_path.rglob("metrics.jsonl"):
        file.write_text(file.read_text().replace("eval/pass_at_1", "eval/sums/pass_at_1"))
    [(mean, _)] = aggregate(load_comparison([tmp_path], Options(metric="eval/sums/pass_at_1")))
    assert mean == pytest.approx((0.9, 0.9 - 4.303 * 0.1, 1), abs=1e-3)


def test_tokens_to_reach_a_score_are_those_of_an_evaluation_that_reached_it(tmp_path: Path) -> None:
    curves = {"math": ([0.1, 0.1, 0.9], {}), "random": ([0.1, 0.3, 0.5], RANDOM_REWARD)}
    for name, (scores, options) in curves.items():
        for seed, tokens in enumerate((100, 300)):
            run = write_run(tmp_path / f"{name}{seed}", 0.5, seed=seed, **options)
            run.metrics_file.unlink()
            lines = [{"step": 10 * n, "tokens/total": tokens * n, "eval/pass_at_1": x} for n, x in enumerate(scores)]
            append_lines(run.metrics_file, lines)
    blocks = rollout_usage.blocks(load_comparison([tmp_path], Options()))
    table = next(block for block in blocks if getattr(block, "name", "") == "tokens_to_reach")
    assert table.rows == [["reward=math", 400, 400], ["reward=random", None, 400]]


def test_lower_can_be_better(tmp_path: Path) -> None:
    assert conclusion_of(tmp_path, HIGH, LOW, lower_is_better=True).winner == "reward=random"


def test_no_difference_says_what_could_have_been_found(tmp_path: Path) -> None:
    conclusion = conclusion_of(tmp_path, [0.50, 0.52, 0.54], [0.48, 0.50, 0.52])
    assert conclusion.headline == "No difference detected between reward=math and reward=random."
    assert (conclusion.winner, conclusion.test, conclusion.seeds_needed) == (None, "conservative Welch's t-test", 18)
    assert conclusion.detectable == pytest.approx(4.5 * 0.02, rel=0.05)
    assert "about 18 seeds" in conclusion.explanation


@pytest.mark.parametrize(("random", "words"), [(0.1, "about 4 seeds"), (1.0, "cannot tell them apart")])
def test_scores_that_never_vary(tmp_path: Path, random: float, words: str) -> None:
    conclusion = conclusion_of(tmp_path, [1.0] * 3, [random] * 3)
    assert (conclusion.winner, conclusion.detectable) == (None, None)
    assert words in conclusion.explanation


def test_one_seed_gets_no_verdict(tmp_path: Path) -> None:
    conclusion = conclusion_of(tmp_path, HIGH, [0.0])
    assert conclusion.winner is None
    assert conclusion.headline.startswith("No verdict") and "no second seed of reward=random" in conclusion.explanation


def test_the_same_seed_again_is_not_a_repeat(tmp_path: Path) -> None:
    for index, (high, low) in enumerate(zip(HIGH, LOW, strict=True)):
        write_run(tmp_path / f"math-{index}", high, created=f"2026-01-0{9 - index}")
        write_run(tmp_path / f"random-{index}", low, **RANDOM_REWARD)
    comparison = load_comparison([tmp_path, tmp_path / "math-0"], Options())
    assert comparison.variants[0].seed_scores.tolist() == [HIGH[0]]
    assert len(comparison.left_out) == 6
    assert conclude(comparison).headline.startswith("No verdict")


def test_the_test_split_is_used_only_where_all_runs_have_it(tmp_path: Path) -> None:
    write_seeds(tmp_path, "math", HIGH, last_line={"test/pass_at_1": 0.7})
    write_run(tmp_path / "failed", 0.1, seed=8, status="failed")
    assert load_comparison([tmp_path], Options()).metric == "test/pass_at_1"
    write_run(tmp_path / "untested", 0.1, seed=9)
    assert load_comparison([tmp_path], Options()).metric == "eval/pass_at_1"


def test_unfinished_runs_get_scores_but_no_verdict(tmp_path: Path) -> None:
    write_seeds(tmp_path, "math", HIGH, status="stopped")
    write_seeds(tmp_path, "random", LOW, status="stopped", **RANDOM_REWARD)
    assert conclude(load_comparison([tmp_path], Options())).headline == "No verdict: no run has finished."


def test_data_sets_that_every_variant_has_are_tasks(tmp_path: Path) -> None:
    for data, shift in (("easy", 0.1), ("hard", -0.3)):
        for model, scores in (("a", HIGH), ("b", LOW)):
            settings = {"data.name": data, "model.path": model, "sampling.max_tokens": len(scores) + shift}
            record = {"kind": "eval", "choices": CHOICES | {"data": data}, "eval_fingerprints": {"validation": data}}
            write_seeds(
                tmp_path, data + model, [score + shift for score in scores], settings=settings, steps=0, **record
            )
    comparison = load_comparison([tmp_path], Options())
    assert list(comparison.variants[0].tasks) == ["data=easy", "data=hard"]
    assert comparison.variants[0].seed_scores == pytest.approx([score - 0.1 for score in HIGH])
    assert conclude(comparison).winner == "model.path=a"


def test_evaluations_of_trained_models_are_compared_as_their_training(tmp_path: Path) -> None:
    conclusion_of(tmp_path / "grid", HIGH, LOW)
    for name, scores in (("math", HIGH), ("random", LOW)):
        for seed, score in enumerate(scores):
            model = tmp_path / f"grid/{name}-{seed}/model"
            options: dict[str, Any] = {"settings": {"model.path": str(model)}, "overrides": [f"model.path={model}"]}
            folder = write_run(tmp_path / f"evals/{name}{seed}", score, steps=0, kind="eval", response="7", **options)
            folder.eval_file("validation", 0).rename(folder.eval_file("all", 0))
    report = build_report(load_comparison([tmp_path / "evals"], Options()))
    assert (report.conclusion.winner, report.warnings) == ("trained.reward=math", [])
    assert report.answers.rows


def test_training_sets_with_one_evaluation_set_are_variants(tmp_path: Path) -> None:
    for data in ("small", "large"):
        for lr in (1e-5, 1e-6):
            settings = {"data.name": data, "optim.lr": lr}
            write_run(tmp_path / f"{data}{lr}", 0.5, settings=settings, eval_fingerprints={"validation": "same"})
    assert len(load_comparison([tmp_path], Options()).variants) == 4


def test_a_study_is_reported_by_its_final_runs(tmp_path: Path) -> None:
    write_study(tmp_path)
    comparison = load_comparison([tmp_path], Options())
    assert (len(comparison.compared), comparison.left_out) == (3, {})
    assert conclude(comparison).headline == "optim.lr=3.14e-06 scores 0.610 on test/pass_at_1."


def test_adaptive_seeds_keep_their_own_verdict(tmp_path: Path) -> None:
    assert conclusion_of(tmp_path, HIGH, LOW).winner == "reward=math"
    write_study_record(tmp_path, adastop={"winner": None, "rounds": 2, "summary": "No difference detected."})
    conclusion = conclude(load_comparison([tmp_path], Options()))
    assert (conclusion.winner, conclusion.headline, conclusion.pairs) == (None, "No difference detected.", [])
    one_by_one = conclude(load_comparison([path for path in tmp_path.iterdir() if path.is_dir()], Options()))
    assert one_by_one.winner is None and "adaptive study" in one_by_one.headline


def test_mistakes_are_named(tmp_path: Path) -> None:
    with pytest.raises(RunError, match="holds no runs"):
        load_comparison([tmp_path], Options())
    with pytest.raises(RunError, match="is not a folder"):
        load_comparison([tmp_path / "missing"], Options())
    folder = write_run(tmp_path / "run", 0.5)
    with pytest.raises(ConfigError, match=r"Did you mean eval/pass_at_1\?"):
        load_comparison([tmp_path], Options(metric="eval/pass@1"))
    folder.metrics_file.unlink()
    with pytest.raises(RunError, match="No run has recorded a metric"):
        load_comparison([tmp_path], Options())
