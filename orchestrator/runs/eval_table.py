"""The result of the `eval` command, as a table."""

from typing import Any

from components.statistics.sampling import Estimate, summarise
from orchestrator.console import columns
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import RunFolder


def eval_table(folder: RunFolder) -> str:
    overall = summarise(read_lines(folder.eval_file(*folder.evals()[0])))
    parts = {"all": overall} | (overall["categories"] if len(overall["categories"]) > 1 else {})
    ks = list(overall["pass_at_k"])
    most = [k for k in ks[-1:] if k > 1]
    header = ["", "tasks", "pass@1", *(f"pass@{k}" for k in most), *("majority" for _ in most), "length", "truncated"]
    text = columns([header, *(_row(name, summary, most) for name, summary in parts.items())])
    if len(ks) > 2:
        text += "\n\n" + columns([(f"pass@{k}", _cell(estimate)) for k, estimate in overall["pass_at_k"].items()])
    if overall["reward"]:
        text += f"\n\nMean reward {_cell(overall['reward'], '{:.3f}')}."
    if overall["unscored"]:
        text += (
            f" {overall['unscored']} of {overall['samples']} samples have no verdict and are left out of accuracies."
        )
    return f"{text} In brackets: 95% intervals over tasks."


def _row(name: str, summary: dict[str, Any], most: list[int]) -> list[str]:
    shares = [summary["pass_at_1"], *(summary["pass_at_k"].get(k) for k in most), *(summary["majority"] for _ in most)]
    lengths = [_cell(summary["length"], "{:.1f}"), _cell(summary["truncated"])]
    return [name, str(summary["problems"]), *map(_cell, shares), *lengths]


def _cell(estimate: Estimate | None, form: str = "{:.1%}") -> str:
    if estimate is None:
        return "-"
    ends = [form.format(end) for end in (estimate["low"], estimate["high"]) if end is not None]
    return form.format(estimate["value"]) + (f" [{', '.join(ends)}]" if ends else "")
