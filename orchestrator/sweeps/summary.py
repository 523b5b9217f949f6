"""The summary that the driver prints when it exits: the results, and the commands to type next."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from orchestrator.console import command_line, labelled, near
from orchestrator.runs.eval_table import eval_table
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.runs.study_folder import StudyFolder
from orchestrator.runs.summary import final_summary as run_summary
from orchestrator.sweeps.spec.axes import label
from orchestrator.sweeps.status_table import number, rows, table, tally


def exit_code(status: Status) -> int:
    return 0 if status == Status.FINISHED else 1 if status == Status.FAILED else 130


def final_summary(root: Path, *, has_jobs: bool = False) -> str:
    place, study = near(root), StudyFolder(root)
    if has_jobs:
        hints = [("Follow them again", command_line("resume", place)), ("End them", command_line("cancel", place))]
        return f"\nThe driver has left. Its jobs go on, but no others are submitted.\n{labelled(hints)}"
    if not study.exists():
        run = RunFolder(root)
        return run_summary(run) or f"\nFailed: {run.status()[1]}\n{_after_failure(root)}"
    record = study.record()
    parts = [_grid_results(root) if record["kind"] == "grid" else study_results(record, place)]
    if record["kind"] == "recipe":
        parts.append(_recipe_results(root, record))
    if record["status"] == Status.FINISHED:
        hints = [("Report", command_line("compare", place)), ("Curves", command_line("ui"))]
        if record.get("trials"):
            hints += [("Extend", command_line("resume", place, f"sweep.trials={2 * len(record['trials'])}"))]
        parts += [f"Next\n{labelled(hints)}"]
    else:
        parts += [f"{record['status'].capitalize()}: {record['reason'].rstrip('.')}."]
        is_failed = record["status"] == Status.FAILED
        parts[-1] += f"\n{_after_failure(root)}" if is_failed else f" To go on:\n  {command_line('resume', place)}"
    return "".join(f"\n{part}\n" for part in parts if part).rstrip()


def study_results(record: Mapping[str, Any], place: Path) -> str:
    if "adastop" in record:
        means = [(name, _mean(scores, record)) for name, scores in record["adastop"]["scores"].items()]
        return f"{record['adastop']['summary']}\n{labelled(means)}".rstrip()
    if not record.get("trials"):
        return ""
    trials, metrics = record["trials"], [objective["metric"] for objective in record["objectives"]]
    lines = [("Trials", tally([trial["state"] for trial in trials]))]
    if unranked := [trial for trial in trials if trial["values"] and trial["reason"]]:
        lines += [("Not ranked", f"{len(unranked)}, which began before the reward's code last changed")]
    if record.get("best") is not None:
        best = trials[record["best"]]
        tuned = ", ".join(f"{m} {number(m, value)}" for m, value in zip(metrics, best["values"], strict=True))
        lines += [("Best", f"trial {best['number']}: {label(best['params'])}"), ("Tuned to", tuned)]
        if len(metrics) > 1:
            lines += [("Pareto front", f"trials {', '.join(map(str, record['pareto']))}")]
        if shares := record.get("importances", {}).get(metrics[0]):
            lines += [("Importance", ", ".join(f"{key} {share:.0%}" for key, share in list(shares.items())[:5]))]
        lines += [("Files", f"{place / 'best.yaml'}, {place / 'trials.csv'}")]
    if final := record.get("final"):
        scores = ", ".join(f"{name} {number(name, value)}" for name, value in final["scores"].items())
        lines += [("Result", f"{scores}: the mean over {len(final['seeds'])} fresh seed(s). Report this figure.")]
    return labelled(lines)


def _mean(rounds: list[list[float]], record: Mapping[str, Any]) -> str:
    scores, metric = [score for scores in rounds for score in scores], record["objectives"][0]["metric"]
    return f"{metric} {number(metric, sum(scores) / len(scores))} over {len(scores)} seeds" if scores else "no score"


def _grid_results(root: Path) -> str:
    runs = RunFolder.find(root)
    evaluated = [run for run in runs if (record := run.record())["kind"] == "eval" and record["status"] == "finished"]
    tables = [f"{label(run.record()['swept'])}\n{eval_table(run)}" for run in evaluated]
    return "\n\n".join([*tables, table(rows(runs, root))])


def _recipe_results(root: Path, record: Mapping[str, Any]) -> str:
    runs = [run for name in record["stages"] if (run := RunFolder(root / name)).exists()]
    last = [run for run in runs if run.path.name in record["results"] and record["status"] == Status.FINISHED]
    models = [("Model", str(near(run.model_dir))) for run in last if run.record()["kind"] == "train"]
    evaluations = [eval_table(run) for run in last if run.record()["kind"] == "eval"]
    return "\n".join([table(rows(runs, root)), *evaluations, labelled(models)])


def _after_failure(root: Path) -> str:
    flag = ["--new-code"] if (root / ".code").exists() else []
    return f"Once the cause is fixed:\n  {command_line('resume', near(root), *flag)}"
