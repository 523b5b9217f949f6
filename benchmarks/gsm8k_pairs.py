"""Writes preference pairs from the model solutions that GSM8K's authors labelled (Cobbe et al. 2021).

    python benchmarks/gsm8k_pairs.py example_model_solutions.jsonl pairs.jsonl [MOST_CHARACTERS]

Each right solution of a problem is paired with one wrong one. `data=file` keeps a problem's pairs in one split.
"""

import json
import random
import sys
from pathlib import Path


def pairs(source: Path, most_characters: int = sys.maxsize) -> list[dict[str, str]]:
    found = []
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines()):
        row = json.loads(line)
        fitting = [each for each in row.values() if isinstance(each, dict) and len(each["solution"]) <= most_characters]
        random.Random(number).shuffle(fitting)
        right, wrong = (
            [each["solution"] for each in fitting if each["is_correct"] is label] for label in (True, False)
        )
        found += [
            {"prompt": row["question"], "chosen": chosen, "rejected": rejected}
            for chosen, rejected in zip(right, wrong, strict=False)
        ]
    return found


if __name__ == "__main__":
    rows = pairs(Path(sys.argv[1]), *map(int, sys.argv[3:]))
    Path(sys.argv[2]).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    print(f"{len(rows)} pairs on {len({row['prompt'] for row in rows})} problems")
