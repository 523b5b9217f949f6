"""How much training pruning saves, and what it costs in the best score.

One study, run for real with each pruner and several sampler seeds. The sampler is random, so that under one seed every
pruner meets the same trials and any difference is the pruner's.

    python benchmarks/pruning.py [--seeds 3] [--folder DIR]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

RUN = Path(__file__).resolve().parents[1] / "run.py"
PRUNERS = ("none", "median", "hyperband")
SWEEP = {
    "base": {
        "model": "tiny",
        "data": "toy",
        "reward": "exact",
        "steps": 20,
        "eval.every": 4,
        "checkpoint.every": 0,
        "checkpoint.keep_best": False,
        "tracking.enabled": False,
    },
    "space": {"optim.lr": {"low": 3e-4, "high": 5e-2, "log": True}, "algo": ["grpo", "rloo"]},
    "sampler": "random",
    "trials": 12,
    "parallel": 2,
    "final_seeds": 0,
}


def study(folder: Path, pruner: str, seed: int) -> tuple[int, float]:
    """The steps that were trained, and the best trial's score. A study that is in the folder already is only read."""
    root = folder / f"{pruner}_{seed}"
    words = ["sweep=sweep.yaml", f"sweep.pruner={pruner}", f"sweep.sampler_seed={seed}", f"run_dir={root}"]
    words += ["sweep.pruner.n_warmup_steps=0"] if pruner == "median" else []  # The most that it can save.
    subprocess.run([sys.executable, RUN, *words], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    record = json.loads((root / "study.json").read_text())
    steps = sum(json.loads(file.read_text().splitlines()[-1])["step"] for file in root.glob("trial_*/metrics.jsonl"))
    return steps, record["trials"][record["best"]]["values"][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keep the studies here, and go on with those that are there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "sweep.yaml").write_text(json.dumps(SWEEP))
        results = [{pruner: study(folder, pruner, seed) for pruner in PRUNERS} for seed in range(options.seeds)]
    print("| pruner | steps saved | best pass@1 | lost against no pruning, by sampler seed |\n|---|---|---|---|")
    for pruner in PRUNERS:
        saved = [1 - each[pruner][0] / each["none"][0] for each in results]
        lost = ", ".join(f"{each['none'][1] - each[pruner][1]:.3f}" for each in results)
        best = statistics.fmean(each[pruner][1] for each in results)
        print(
            f"| {pruner} | {statistics.fmean(saved):.0%} ({min(saved):.0%} to {max(saved):.0%}) | {best:.3f} | {lost} |"
        )


if __name__ == "__main__":
    main()
