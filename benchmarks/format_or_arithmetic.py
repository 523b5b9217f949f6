"""How much of the default job's gain is the form of the answer, and how much is arithmetic.

    python benchmarks/format_or_arithmetic.py RUN_DIR...

The starting and the trained model answer the run's validation problems with the form taken out of their hands: the
response is begun for them with `17 + 25 =`, and only the number that follows is read. What the starting model gains
from that help is form. What the trained model gains over it under the same help is arithmetic.
"""

import contextlib
import functools
import io
import json
import re
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from orchestrator.config.compose import compose
from orchestrator.console import columns
from orchestrator.launch import launch
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import RunFolder


@functools.cache
def helped_accuracy(model: str, problems: tuple[tuple[str, str], ...], temperature: float) -> float:
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        file, run = Path(scratch, "tasks.jsonl"), RunFolder(Path(scratch, "eval"))
        file.write_text("".join(json.dumps(begun(question, answer)) + "\n" for question, answer in problems))
        settings = (
            f"data=file eval.max_tokens=4 eval.problems=null tracking.enabled=false eval.temperature={temperature}"
        )
        samples = f"eval.samples={4 if temperature else 1}"
        launch(compose([*settings.split(), samples, f"model.path={model}", f"data.path={file}"]), "eval", run.path)
        return fmean(
            bool(re.match(rf"\s*{row['answer']}(?!\d)", sample["response"]))
            for row in read_lines(run.eval_file("all", 0))
            for sample in row["samples"]
        )


def begun(question: str, answer: str) -> dict[str, object]:
    start = f"{question.removeprefix('What is ').removesuffix('?')} ="
    return {
        "prompt": [{"role": "user", "content": question}, {"role": "assistant", "content": start}],
        "answer": answer,
    }


def row_of(run: RunFolder) -> list[str]:
    problems = tuple((row["prompt"], row["answer"]) for row in read_lines(run.eval_file("validation", 0)))
    scores = [line["eval/pass_at_1"] for line in run.metrics() if "eval/pass_at_1" in line]
    models = (run.config()["model"]["path"], str(run.model_dir))
    helped = [[helped_accuracy(model, problems, temperature) for model in models] for temperature in (1, 0)]
    return [str(run.config()["seed"]), *(f"{pair[0]:.1%} to {pair[-1]:.1%}" for pair in (scores, *helped))]


if __name__ == "__main__":
    header = ["seed", "pass@1", "with the form given", "with the form given, greedy"]
    print(columns([header, *(row_of(RunFolder.open(Path(path))) for path in sys.argv[1:])]))
