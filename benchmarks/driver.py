"""How busy the driver keeps its slots, and how fast `status` answers for a large study.

python benchmarks/driver.py slots [overrides, such as hardware=slurm]
python benchmarks/driver.py status
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUN = Path(__file__).resolve().parents[1] / "run.py"
SLOTS = 3
BASE = {
    "model": "tiny",
    "data": "toy",
    "reward": "custom",
    "reward._target_": "waiting.reward",
    "verifier": "exact",
    "steps": 2,
    "batch.prompts": 1,
    "batch.samples": 2,
    "eval.every": 0,
    "tracking.enabled": False,
}
# The trials wait instead of computing, so that the slots do not compete for a small machine's cores.
REWARD = "import time\n\ndef reward(response, seconds):\n    time.sleep(seconds / 4)\n    return len(response)\n"


def baton(folder: Path, *words: str) -> str:
    return subprocess.run([sys.executable, RUN, *words], cwd=folder, check=True, capture_output=True, text=True).stdout


def run_study(folder: Path, trials: int, seconds: tuple[float, float], overrides: list[str]) -> Path:
    space = {"reward.seconds": {"low": seconds[0], "high": seconds[1], "log": True}}
    sweep = {"base": BASE, "space": space, "objective": "reward/mean", "sampler": "random", "pruner": "none"}
    (folder / "waiting.py").write_text(REWARD)
    (folder / "sweep.yaml").write_text(json.dumps(sweep | {"trials": trials, "final_seeds": 0}))
    baton(folder, "sweep=sweep.yaml", f"hardware.parallel={SLOTS}", "run_dir=study", *overrides)
    return folder / "study"


def slots(folder: Path, overrides: list[str]) -> None:
    """A slot is busy from the moment that its run's process begins until it ends, by the runs' own records."""
    root = run_study(folder, 18, (5.0, 50.0), overrides)
    attempts = [json.loads(file.read_text())["attempts"] for file in sorted(root.glob("trial_*/run.json"))]
    spans = [(each["started"], each["ended"]) for each in attempts]
    lengths = [end - start for start, end in spans]
    first = min(start for start, _ in spans)

    def busy(until: float) -> float:
        return sum(min(end, until) - start for start, end in spans) / (SLOTS * (until - first))

    in_batches = sum(max(lengths[index : index + SLOTS]) for index in range(0, len(lengths), SLOTS))
    print(f"{len(spans)} trials of {min(lengths):.0f} to {max(lengths):.0f} s on {SLOTS} slots")
    print(f"busy until the last trial starts: {busy(max(start for start, _ in spans)):.1%}")
    print(f"busy until the last trial ends:   {busy(max(end for _, end in spans)):.1%}")
    print(f"the same trials in batches that wait for their slowest: {sum(lengths) / (SLOTS * in_batches):.1%} at most")


def status(folder: Path, trials: int = 1000, steps: int = 200) -> None:
    """One real trial's folder, copied, with its last line of metrics repeated for every step."""
    root = run_study(folder, 1, (0.001, 0.002), [])
    model = root / "trial_0000"
    line = json.loads((model / "metrics.jsonl").read_text().splitlines()[-1])
    (model / "metrics.jsonl").write_text("".join(json.dumps(line | {"step": n + 1}) + "\n" for n in range(steps)))
    for number in range(1, trials):
        shutil.copytree(model, root / f"trial_{number:04d}", ignore=shutil.ignore_patterns("checkpoints", "model"))
    study = json.loads((root / "study.json").read_text())
    study["trials"] = [study["trials"][0] | {"number": number} for number in range(trials)]
    (root / "study.json").write_text(json.dumps(study, indent=2))
    seconds, before = [], os.times()
    for _ in range(5):
        start = time.perf_counter()
        output = baton(folder, "status", "study")
        seconds.append(time.perf_counter() - start)
        assert f"Runs: {trials} finished" in output
    spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
    print(f"status of {trials} trials of {steps} steps: {statistics.median(seconds):.2f} s ({spread})")
    print(f"CPU time of each: {(sum(os.times()[2:4]) - sum(before[2:4])) / len(seconds):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["slots", "status"])
    parser.add_argument("overrides", nargs="*")
    options = parser.parse_args()
    Path("outputs").mkdir(exist_ok=True)  # A cluster's nodes do not see this machine's /tmp.
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir="outputs") as scratch:
        folder = Path(scratch).absolute()
        slots(folder, options.overrides) if options.what == "slots" else status(folder)


if __name__ == "__main__":
    main()
