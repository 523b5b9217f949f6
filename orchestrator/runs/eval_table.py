"""Formats the result of the `eval` command as a table."""

from typing import Any

from components.statistics.sampling import Estimate, summarise
from components.statistics.selectors import best_of_n_kl, calibration, selection
from orchestrator.console import columns
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import SET_PREFIX, RunFolder


def eval_table(folder: RunFolder) -> str:
    problems = list(read_lines(folder.eval_file(*folder.evals()[0])))
    overall = summarise(problems)
    parts = {"all": overall} | (overall["categories"] if len(overall["categories"]) > 1 else {})
    ks = list(overall["pass_at_k"])
    largest_k = [k for k in ks[-1:] if k > 1]
    header = [
        "",
        "tasks",
        "pass@1",
        *(f"pass@{k}" for k in largest_k),
        *("majority" for _ in largest_k),
        "length",
        "truncated",
    ]
    text = columns([header, *(_row(name, summary, largest_k) for name, summary in parts.items())])
    if sets := [(split, step) for split, step in folder.evals() if split.startswith(SET_PREFIX)]:
        rows = (
            _row(split.removeprefix(SET_PREFIX), summarise(read_lines(folder.eval_file(split, step))), [])
            for split, step in sets
        )
        text += "\n\n" + columns([["eval.sets", "tasks", "pass@1", "length", "truncated"], *rows])
    if len(ks) > 2:
        text += "\n\n" + columns([(f"pass@{k}", _cell(estimate)) for k, estimate in overall["pass_at_k"].items()])
    text += "".join(f"\n\n{part}" for part in (_selection(problems), _calibration(problems)) if part)
    if overall["reward"]:
        text += f"\n\nMean reward {_cell(overall['reward'], '{:.3f}')}."
    if overall["unscored"]:
        text += (
            f" {overall['unscored']} of {overall['samples']} samples have no verdict and are left out of accuracies."
        )
    return f"{text} In brackets: 95% intervals over tasks."


def _selection(problems: list[Any]) -> str:
    if not (chosen := selection(problems)):
        return ""
    import numpy as np

    from components.statistics.fits import NoFit, overoptimisation_fit

    curve = chosen["best_of_n"]
    rows = [(f"best of {n}", _cell(estimate)) for n, estimate in curve.items() if n > 1]
    table = columns([*rows, ("weighted vote", _cell(chosen["weighted_vote"]))])
    gains = np.array([estimate["value"] - curve[1]["value"] for estimate in curve.values()])
    fit = overoptimisation_fit(np.array([best_of_n_kl(n) for n in curve]), gains, "best_of_n")
    if isinstance(fit, NoFit):
        return f"Chosen by {chosen['by']}:\n{table}"
    peak = "has no clear peak" if fit.peak_kl is None else f"peaks at a KL of {fit.peak_kl:.3g} nats"
    fitted = f"The over-optimisation fit (a {fit.a.value:.3g}, b {fit.b.value:.3g}) {peak}."
    return f"Chosen by {chosen['by']}:\n{table}\n{fitted}"


def _calibration(problems: list[Any]) -> str:
    if not (found := calibration(problems)):
        return ""
    rows = [(f"{each.confidence:.0%}", f"{each.accuracy:.0%}", str(each.samples)) for each in found["bins"]]
    return (
        f"{found['stated']:.0%} of the samples state a confidence: ECE {found['ece']:.3f}, "
        f"Brier score {_cell(found['brier'], '{:.3f}')}.\n{columns([('confidence', 'accuracy', 'samples'), *rows])}"
    )


def _row(name: str, summary: dict[str, Any], largest_k: list[int]) -> list[str]:
    shares = [
        summary["pass_at_1"],
        *(summary["pass_at_k"].get(k) for k in largest_k),
        *(summary["majority"] for _ in largest_k),
    ]
    lengths = [_cell(summary["length"], "{:.1f}"), _cell(summary["truncated"])]
    return [name, str(summary["problems"]), *map(_cell, shares), *lengths]


def _cell(estimate: Estimate | None, form: str = "{:.1%}") -> str:
    if estimate is None:
        return "-"
    ends = [form.format(end) for end in (estimate["low"], estimate["high"]) if end is not None]
    return form.format(estimate["value"]) + (f" [{', '.join(ends)}]" if ends else "")
