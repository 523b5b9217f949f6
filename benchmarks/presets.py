"""Trains every preset on `model=tiny data=toy` with no further setting, and names those that gain under 10 points.

    python benchmarks/presets.py [PRESET ...]

A teacher is the model that `grpo` ends with, and presets that train a reward model are left out. A preset that falls
short is then also trained from a model that has had a few steps of `grpo`, which tells one that cannot learn from one
that needs some successes to start from.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from orchestrator.config import catalogue
from orchestrator.console import columns
from orchestrator.runs.folder import RunFolder

LEAST_GAIN, HEAD_START = 0.1, 20
TAUGHT, SCORERS = ("kdrl", "on_policy_distill", "rto"), ("bradley_terry", "odin", "gpm", "goal_conditioned")
NOT_FOR_THE_TOY_TASK = ("absolute_zero", "search_self_play", "sws", "spar", "one_shot_cft", "vas", "grace", "step_q")


def train(folder: Path, *overrides: str) -> dict[str, RunFolder]:
    """The runs that it makes, by preset."""
    words = [*overrides, "model=tiny", "data=toy", "tracking.enabled=false", f"run_dir={folder}"]
    subprocess.run([sys.executable, "-c", "import baton; baton.main()", *words], stdout=subprocess.DEVNULL, check=True)
    found = (RunFolder(file.parent) for file in folder.rglob("run.json"))
    return {run.record()["choices"]["algo"]: run for run in found}


def show(title: str, runs: dict[str, RunFolder]) -> list[str]:
    """Returns those that fall short."""
    table, short = [["preset", "pass@1 before", "after"]], []
    for name, run in sorted(runs.items()):
        before, *_, after = (line["eval/pass_at_1"] for line in run.metrics() if "eval/pass_at_1" in line)
        table.append([name, f"{before:.1%}", f"{after:.1%}"])
        short += [name] if after - before < LEAST_GAIN else []
    print(title, columns(table), f"Under 10 points: {', '.join(short) or 'none'}\n", sep="\n")
    return short


def main(presets: list[str], root: Path) -> None:
    taught = [name for name in presets if name in TAUGHT]
    untaught = dict.fromkeys("grpo" if name in TAUGHT else name for name in presets)
    runs = train(root / "grid", "-m", f"algo={','.join(untaught)}")
    teacher = [f"algo.teacher.path={runs['grpo'].model_dir}"] if taught else []
    runs |= train(root / "taught", "-m", f"algo={','.join(taught)}", *teacher) if taught else {}
    if short := show("From the random model", runs):
        start = train(root / "start", f"steps={HEAD_START}")["grpo"].model_dir
        again = train(root / "again", "-m", f"algo={','.join(short)}", f"model.path={start}", *teacher)
        show(f"After {HEAD_START} steps of grpo", again)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(
            sys.argv[1:] or [name for name in catalogue.groups()["algo"] if name not in SCORERS + NOT_FOR_THE_TOY_TASK],
            Path(scratch),
        )
