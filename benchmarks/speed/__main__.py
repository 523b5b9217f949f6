"""Baton's speed on this machine's CPU, or on its first GPU. Keep the machine otherwise idle.

steps       whole steps beside TRL's GRPOTrainer
offline     SFT and DPO beside TRL's trainers
generation  generation alone, beside transformers and vLLM
accuracy    the time to a fixed held-out accuracy, beside TRL
savings     what each switch of fast_path is worth
growth      time and memory when one size of the job is ten times larger
update      the update alone on long sequences (only on a GPU)
"""

import argparse
import importlib
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.speed.isolation import call
from benchmarks.speed.setting import Setting

TABLES = ("steps", "offline", "generation", "accuracy", "savings", "growth", "update")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="all of them by default")
    parser.add_argument("--only", nargs="+", default=[], metavar="WORKLOAD", help="such as gsm8k")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each side, in turns")
    parser.add_argument("--trl", type=json.loads, help="TRL's settings as JSON, such as {}, in place of a search")
    parser.add_argument(
        "--model", help="SmolLM2-135M-Instruct on a CPU; on a GPU, random weights in Qwen3-0.6B's shape"
    )
    parser.add_argument("--precision", choices=("auto", "bfloat16", "float32"), default="auto")
    parser.add_argument("--vllm-python", help="for the generation table; by default that of .venv-vllm, if it exists")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(TABLES):
        parser.error(f"there is no table {unknown.pop()}; choose from {', '.join(TABLES)}")
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        choices = {"model": options.model, "precision": options.precision}
        found = call("benchmarks.speed.setting:survey", Path(scratch), **choices, folder=scratch)
        chosen = {name: getattr(options, name) for name in ("rounds", "only", "vllm_python", "trl")}
        setting = Setting(**found["setting"], **chosen)
        print(setting.describe())
        for table in options.tables or TABLES:
            print()
            importlib.import_module(f"benchmarks.speed.{table}").show(setting)


main()
