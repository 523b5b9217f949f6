"""Finds what makes a comparison unfair. Some problems rule out a verdict, and the others give a warning."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from components.statistics.contamination import CONTAMINATED_ABOVE
from orchestrator.console import counted
from orchestrator.reports.comparison import Comparison
from orchestrator.reports.formatting import listed, quoted
from orchestrator.reports.runs import TRAINED, Run
from orchestrator.reports.settings import as_text, is_under
from orchestrator.runs.folder import Status

_UNEQUAL_BUDGET = 1.25
_MANY_VARIANTS = 5
_SAMPLING = ("eval.samples", "eval.temperature", "eval.top_p", "eval.top_k")


def find_warnings(comparison: Comparison) -> list[str]:
    checks = (_left_out, _evaluation, _code, _metric, _ended_early, _budgets, _selection, _contamination, _hacking)
    return [*comparison.unreadable, *(warning for check in checks for warning in check(comparison))]


def why_unranked(comparison: Comparison) -> str | None:
    """Returns the reason that the variants cannot be ranked, or None if they were all measured alike."""
    runs = comparison.compared
    if len(comparison.variants) < 2:
        return None
    if comparison.metric.startswith(("eval/", "test/")):
        for task in comparison.variants[0].tasks:
            alike = [run for variant in comparison.variants for run in variant.tasks[task]]
            if mismatch := _mismatched_pair(
                alike, _data_seed, lambda run: _of_split(comparison, run, "eval_fingerprints")
            ):
                return f"{mismatch} were evaluated on different problems. Score their models on one set with `eval`."
    mismatch = _mismatched_pair(runs, _own_rewards, lambda run: run.record.get("scoring_code"))
    if mismatch and "code" not in comparison.options.ignored:
        advice = "If the edit cannot have changed a score, add --ignore code (in Python, ignore='code')."
        return f"{mismatch} were scored by different versions of your code. {advice}"
    return None


def _mismatched_pair(runs: Sequence[Run], kind: Callable[[Run], Any], read: Callable[[Run], Any]) -> str | None:
    """Returns the names of two runs with the same `kind` for which `read` gives different values, if there are any."""
    first: dict[str, Run] = {}
    for run in filter(read, runs):
        if read(other := first.setdefault(as_text(kind(run)), run)) != read(run):
            return f"{other.name} and {run.name}"
    return None


def _data_seed(run: Run) -> Any:
    """Returns the data's seed if it follows the run's seed, since only runs that share it saw the same problems."""
    return run.config["data.seed"] if run.config.get("data.seed", ...) == run.config.get("seed") else None


def _own_rewards(run: Run) -> list[str]:
    names = (value for key, value in _block("reward", "verifier", "env")(run).items() if key.endswith("_target_"))
    return sorted(name for name in names if not name.startswith("components."))


def _left_out(comparison: Comparison) -> Iterator[str]:
    names = defaultdict(list)
    for run, why in comparison.left_out.items():
        names[why].append(run.name)
    for why, runs in names.items():
        which = f"{counted(len(runs), 'run')} {why}" if " " in why else counted(len(runs), f"{why} run")
        warning = f"Left out: {which} ({listed(runs)})."
        if why in ("failed", "pruned"):
            warning += " Such runs tend to be the bad ones, so their variants look better than they are."
        elif why == "repeating a seed":
            warning += " The same seed twice is no new evidence, so only the latest run counts."
        yield warning


def _evaluation(comparison: Comparison) -> Iterator[str]:
    if not comparison.metric.startswith(("eval/", "test/")):
        return
    if _differs(comparison, lambda run: _of_split(comparison, run, "eval_fingerprints")):
        yield "The variants were evaluated on different problems, so their scores do not measure the same thing."
    readers = {key: _reader(key) for key in _SAMPLING}
    readers["the length limit"] = lambda run: run.config.get("eval.max_tokens") or run.config.get("sampling.max_tokens")
    if unequal := [f"{key} ({listed(seen)})" for key, read in readers.items() if (seen := _differs(comparison, read))]:
        yield f"The evaluations sampled differently: {'; '.join(unequal)}. That alone changes a score."
    if _differs(comparison, _block("verifier")):
        yield "The variants have different verifiers, so a correct answer does not mean the same in each."


def _code(comparison: Comparison) -> Iterator[str]:
    for run in comparison.compared:
        for change in run.record.get("code_changes") or []:
            yield f"{run.name} went on with another {listed(change['files'])} after step {change['step']}."


def _metric(comparison: Comparison) -> Iterator[str]:
    metric, runs = comparison.metric, comparison.compared
    if comparison.options.metric is None and not metric.endswith("pass_at_1"):
        yield f"No run has a held-out accuracy, so the last {metric} stands in for it."
    if "reward" in metric and _differs(comparison, _block("reward", "shaper")):
        yield f"The variants have different rewards, so {metric} is not on one scale. Compare eval/pass_at_1."
    if early := [run.name for run in runs if run.curve(metric)[0][-1] < run.curve("step")[0][-1]]:
        yield f"The last {metric} is from before the last step in {listed(early)}."
    resampled = {run.seed for run in runs if run.is_evaluation and f"{TRAINED}seed" not in run.config}
    if len(comparison.variants) > 1 and len(resampled) > 1:
        yield "These seeds repeat the sampling, not the training: they compare the models, not how they were trained."
    if partial := [quoted(v.label) for v in comparison.variants if len(v.seed_scores) < max(map(len, v.scores))]:
        yield f"Some seeds of {listed(partial)} did not run on every data set, and are left out of the tests."


def _ended_early(comparison: Comparison) -> Iterator[str]:
    if early := [run for run in comparison.compared if run.status == Status.FINISHED and run.reason]:
        yield (
            f"A callback ended {listed(run.name for run in early)} before the last step, so not every score is from "
            f"a full-length run: {early[0].name} {early[0].reason}."
        )


def _budgets(comparison: Comparison) -> Iterator[str]:
    by_tokens = all(run.config.get("token_budget") for run in comparison.compared)  # Then steps are meant to differ.
    budgets = {"tokens/total": "generated tokens"}
    if not by_tokens:
        budgets["step"] = "steps"
    for metric, noun in budgets.items():
        spent = {
            quoted(variant.label): float(np.mean(totals))
            for variant in comparison.variants
            if (totals := [total for run in variant.runs if (total := run.last(metric))])
        }
        if spent and max(spent.values()) > _UNEQUAL_BUDGET * min(spent.values()):
            least, *_, most = sorted(spent, key=spent.__getitem__)
            yield (
                f"The budgets are unequal: {most} trained on {spent[most] / spent[least]:.1f} times the {noun} of "
                f"{least} ({spent[most]:,.0f} against {spent[least]:,.0f} a run). Compare their curves as well."
            )
            return


def _selection(comparison: Comparison) -> Iterator[str]:
    runs = comparison.compared
    on_test = all(run.split(comparison.metric) != "validation" for run in runs)
    final = [run for run in runs if run.record.get("phase") == "final"]
    if any(run.is_tuning for run in runs):
        yield (
            "A study's best trial is picked on the runs that it is reported on, so its score is too high. "
            "Train it again on fresh seeds, and score that on the test split."
        )
    elif not on_test and (final or len(comparison.variants) >= _MANY_VARIANTS):
        yield (
            "The best variant is picked on the data that it is reported on, so its score is likely too high. "
            "Report it on the test split, with eval.test=true."
        )
    tuned = {(run.study, run.seed) for run in comparison.runs if run.is_tuning}
    if reused := [run.name for run in final if (run.study, run.seed) in tuned]:
        yield f"Final runs reuse seeds that the study tuned on ({listed(reused)}), so their scores may be too high."
    trials = Counter(run.study for run in comparison.runs if run.is_tuning)
    efforts = {trials[run.study] for run in runs}
    if final and max(efforts) > _UNEQUAL_BUDGET * min(efforts):
        yield f"Tuning was unequal: one variant had {counted(max(efforts), 'tuning run')}, and another {min(efforts)}."


def _contamination(comparison: Comparison) -> Iterator[str]:
    reports = [_of_split(comparison, run, "contamination") for run in comparison.compared]
    worst = max(filter(None, reports), key=lambda report: report["share"], default=None)
    if worst and worst["share"] > CONTAMINATED_ABOVE:
        yield (
            f"{worst['flagged']} of {worst['checked']} evaluated problems largely match a training prompt. "
            "The model may have memorised them."
        )


def _hacking(comparison: Comparison) -> Iterator[str]:
    if hacked := [run for run in comparison.compared if run.record.get("reward_hacking")]:
        names = listed(run.name for run in hacked)
        yield f"The reward may have been hacked in {names}: {hacked[0].record['reward_hacking']}."


def _differs(comparison: Comparison, read: Callable[[Run], Any]) -> list[str]:
    """Returns the values of `read` if they differ between the variants on some data set, and else an empty list."""
    for task in comparison.variants[0].tasks:
        values = {frozenset(as_text(read(run)) for run in variant.tasks[task]) for variant in comparison.variants}
        if len(values) > 1:
            return sorted(frozenset().union(*values))
    return []


def _of_split(comparison: Comparison, run: Run, field: str) -> Any:
    return (run.record.get(field) or {}).get(run.split(comparison.metric))


def _reader(key: str) -> Callable[[Run], Any]:
    return lambda run: run.config.get(key)


def _block(*names: str) -> Callable[[Run], Any]:
    return lambda run: {key: run.config[key] for key in sorted(run.config) if is_under(key, names)}
