"""Puzzles from reasoning-gym (Stojanovski et al. 2025)."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from components.data.generated.base import Generated, row
from components.errors import ConfigError, did_you_mean
from components.types import Task
from components.utils.optional import require


@dataclass
class Puzzles(Generated):
    """By the name of each kind of puzzle, which is its category, the library's settings for it."""

    kinds: dict[str, dict[str, Any] | None] = field(default_factory=dict)

    name = "puzzles"

    def __post_init__(self) -> None:
        require("reasoning_gym", "reasoning-gym", "data=puzzles")
        self._chosen = {name: options for name, options in self.kinds.items() if options is not None}
        if not self._chosen:
            raise ConfigError("data.kinds is empty. Add one of reasoning-gym's, as in data.kinds.countdown={}.")

    def tasks(self) -> Iterator[Task]:
        from reasoning_gym.factory import DATASETS, create_dataset

        sets = {}
        for name, options in self._chosen.items():
            if name not in DATASETS:
                raise ConfigError(f"reasoning-gym has no puzzle {name}. {did_you_mean(name, DATASETS)}")
            try:
                sets[name] = create_dataset(name, size=10 * (self.problems + self.examples), seed=0, **options)
            except (AssertionError, TypeError, ValueError) as error:
                raise ConfigError(f"data.kinds.{name}: {error}.") from None
        for entries in zip(*sets.values(), strict=True):
            for name, entry in zip(sets, entries, strict=True):
                answer = None if entry["answer"] is None else str(entry["answer"])
                columns = {"question": entry["question"], "puzzle_options": self._chosen[name]}
                metadata = entry["metadata"] | {"source_dataset": name}
                prompt = f"{entry['question'].strip()}\nPut the answer in <answer> tags."
                yield row(prompt, answer, f"<answer>{answer}</answer>", name, metadata=metadata, **columns)
