"""The summary at the end of a run: the metrics before and after, where the outputs are, and what to type next."""

from collections.abc import Sequence
from typing import Any

from orchestrator.console import command_line, counted, duration, labelled, near
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.eval_table import eval_table
from orchestrator.runs.folder import RunFolder, Status

_RESULTS = (
    ("Validation pass@1", "eval/pass_at_1", "{:.1%}"),
    ("Validation reward", "eval/reward", "{:.3f}"),
    ("Validation loss", "eval/loss", "{:.3f}"),
    ("Pairs ranked right", "eval/pair_accuracy", "{:.1%}"),
    ("  by picking the shorter", "eval/pair_shorter_wins", "{:.1%}"),
    ("Picks the longer", "eval/pair_picks_longer", "{:.1%}"),
    ("Wins against random", "eval/env_win_against_random", "{:.1%}"),
    ("Losses against optimal", "eval/env_loss_against_optimal", "{:.1%}"),
    ("Turns", "eval/env_turns", "{:.1f}"),
    ("Watched reward", "eval/watch", "{:.3f}"),
    ("Calibration error", "eval/ece", "{:.3f}"),
    ("Response length", "eval/length", "{:.1f}"),
    ("Test pass@1", "test/pass_at_1", "{:.1%}"),
)
_WITHOUT_EVALUATION = (("Training reward", "reward/mean", "{:.3f}"), ("Training loss", "optim/loss", "{:.3f}"))


def final_summary(folder: RunFolder, *, from_python: bool = False) -> str:
    """Returns the summary, which is empty for a failed run because its error has already been printed."""
    (status, reason), place = folder.status(), near(folder.path)
    if status == Status.FAILED:
        return ""
    if status != Status.FINISHED:
        saved = Checkpoints(folder).positions()
        kept = f" {str(saved[-1]).capitalize()} is saved." if saved else ""
        if from_python:
            return f"\n{status.capitalize()}: {reason}.{kept} To go on, repeat the call with run_dir={str(place)!r}."
        return f"\n{status.capitalize()}: {reason}.{kept} To go on:\n  {command_line('resume', place)}"
    if folder.record()["kind"] == "eval":
        words = ("data=file", f"data.path={place / 'profile.jsonl'}", "curriculum=easy_to_hard")
        profiled = f"\nTo train from easy to hard:\n  {command_line(*words, 'curriculum.column=difficulty')}"
        kept = f"Every sample is in {place / 'evals'}.{profiled if folder.profile_file.exists() else ''}"
        return f"\n{eval_table(folder)}\n\n{kept}"
    lines = folder.metrics()
    seconds = sum((line.get("time/step") or 0) + (line.get("time/eval") or 0) for line in lines)
    rows = _changes(lines, _RESULTS) or _changes(lines, _WITHOUT_EVALUATION)[:1]
    if hacked := folder.record().get("reward_hacking"):
        rows.append(("Reward hacking?", hacked))
    if unscored := sum(line.get("score/unscored") or 0 for line in lines):
        rows.append(("Unscored", f"{counted(int(unscored), 'episode')}, left out of training"))
    rows += [("Model", str(place / "model")), ("Samples", str(place / "rollouts.jsonl"))]
    steps = planned = lines[-1]["step"]
    if reason:  # A callback has ended it.
        rows.insert(0, ("Note", f"The run {reason}."))
        planned = folder.config()["steps"]
    more = f"steps={2 * planned}"
    repeat = f"repeat the call with {more!r} and run_dir={str(place)!r}"
    commands = [
        ("Curves", command_line("ui")),
        ("Report", f"baton.compare({str(place)!r})" if from_python else command_line("compare", place)),
        ("Train on", repeat if from_python else command_line("resume", place, more)),
    ]
    return f"\nFinished {counted(steps, 'step')} in {duration(seconds)}\n{labelled(rows)}\nNext\n{labelled(commands)}"


def _changes(lines: list[dict[str, Any]], results: Sequence[tuple[str, str, str]]) -> list[tuple[str, str]]:
    return [(label, change) for label, name, form in results if (change := _change(lines, name, form))]


def _change(lines: list[dict[str, Any]], name: str, form: str) -> str:
    values = [form.format(line[name]) for line in lines if line.get(name) is not None]
    return f"{values[0]} before, {values[-1]} after" if len(values) > 1 else "".join(values)
