"""The tasks that were made during the runs."""

from collections import Counter
from collections.abc import Iterator

from components.rollouts.base import Admission
from orchestrator.reports.comparison import Comparison
from orchestrator.reports.sections.base import Block
from orchestrator.reports.tables import Cell, Table
from orchestrator.runs.files import read_lines

_SHOWN, _LONGEST = 5, 600


def blocks(comparison: Comparison) -> Iterator[Block]:
    counts: list[list[Cell]] = []
    examples: list[list[Cell]] = []
    for variant in comparison.variants:
        files = [run.folder.tasks_file for run in variant.runs if run.folder.tasks_file.exists()]
        by_run = [list(read_lines(file)) for file in files]
        if not any(by_run):
            continue
        found = Counter(line["admission"] for lines in by_run for line in lines)
        counts.append([variant.label, *(found[admission] for admission in Admission)])
        added = [line for line in by_run[0] if line["admission"] == Admission.ADDED]
        for line in added[:: max(1, -(-len(added) // _SHOWN))]:
            examples.append([variant.label, line["step"], line["prompt"][-_LONGEST:], line["answer"] or ""])
    if counts:
        caption = (
            "Tasks that were proposed, over all seeds. A held-out one overlapped an evaluation set, and was left out."
        )
        yield Table("proposed_tasks", caption, ["variant", *(each.replace("_", " ") for each in Admission)], counts)
    if examples:
        caption = "Some that were added, from each variant's first run. All are in tasks.jsonl."
        yield Table("added_tasks", caption, ["variant", "step", "prompt", "answer"], examples)
