"""The batches that are timed. Each step of a run gets the same prompts, and samples anew."""

import itertools
import json
import os
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.config.compose import compose
from orchestrator.config.job import check

LR = 1e-6
"""Low, so that the responses stay like the starting model's, on both sides."""
_LONG_PROMPT = 1000


@dataclass(frozen=True)
class Workload:
    name: str
    source: str
    reward: str
    prompts: int
    samples: int
    tokens: int
    stand_in: str | None = None
    """The name of a random model in `stand_ins.BY_NAME`, which takes the place of the benchmark's own."""

    @property
    def shape(self) -> str:
        return f"{self.prompts} × {self.samples} × {self.tokens}"

    def file(self, folder: Path) -> Path:
        return folder / f"{self.name}.jsonl"


ALL = {
    each.name: each
    for each in (
        Workload("arithmetic", "arithmetic", "math", 8, 8, 32),
        Workload("arithmetic_random", "arithmetic", "random", 8, 8, 32),
        Workload("gsm8k", "gsm8k", "random", 4, 8, 128),
        Workload("long_prompts", "ledgers", "random", 2, 16, 32),
        Workload("long_responses", "gsm8k", "random", 16, 8, 512),
        Workload("long_tail", "gsm8k", "random", 4, 8, 1024, stand_in="long_tailed"),
        Workload("experts", "gsm8k", "random", 4, 8, 64, stand_in="experts"),
        Workload("hybrid", "gsm8k", "random", 4, 8, 64, stand_in="hybrid"),
    )
}


def write(folder: Path, model: str) -> dict[str, str]:
    """Write each workload's file. Returns those that have no data, with the reason."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    rows = {"arithmetic": _arithmetic(), "gsm8k": _gsm8k(), "ledgers": [_ledger(seed, tokenizer) for seed in range(2)]}
    for each in ALL.values():
        each.file(folder).write_text("".join(json.dumps(row) + "\n" for row in rows[each.source][: each.prompts]))
    reason = "BATON_TEST_DATA does not name a folder with gsm8k/train.jsonl"
    return {each.name: reason for each in ALL.values() if not rows[each.source]}


def read(file: Path) -> list[dict[str, str]]:
    return [json.loads(line) for line in file.read_text().splitlines()]


def sample_text() -> list[str]:
    return [row["question"] for row in _arithmetic() + _gsm8k()] + [_entry(random.Random(seed)) for seed in range(99)]


def _arithmetic() -> list[dict[str, Any]]:
    tasks = check(compose(["data=arithmetic"]).config).data.load().validation
    return [{"question": task.prompt, "answer": task.answer} for task in tasks]


def _gsm8k() -> list[dict[str, Any]]:
    file = Path(os.environ.get("BATON_TEST_DATA", "../shared/data")) / "gsm8k" / "train.jsonl"
    rows = read(file)[:64] if file.exists() else []
    return [{"question": row["question"], "answer": row["answer"].rpartition("#### ")[2]} for row in rows]


def _ledger(seed: int, tokenizer: Any) -> dict[str, Any]:
    """A prompt that its last entry takes to 1,000 tokens, the chat template included."""
    rng = random.Random(seed)
    for entries in itertools.accumulate([_entry(rng)] for _ in itertools.count()):
        question = " ".join([*entries, "Describe this shop's trade in detail."])
        text = tokenizer.apply_chat_template([{"role": "user", "content": question}], tokenize=False)
        if len(tokenizer(text)["input_ids"]) >= _LONG_PROMPT - 10:
            break
    return {"question": question, "answer": "0"}


def _entry(rng: random.Random) -> str:
    goods = rng.choice(["apples", "nails", "candles", "stamps", "ribbons", "loaves"])
    return f"On day {rng.randint(1, 30)} the shop {rng.choice(['sold', 'bought'])} {rng.randint(2, 99)} {goods}."
