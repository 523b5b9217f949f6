"""Several data sets as one."""

from dataclasses import dataclass, replace

from components.data.base import DataSource, Splits
from components.data.fingerprint import content_hash, prompt_key
from components.errors import ConfigError
from components.types import Task


@dataclass
class Mixed(DataSource):
    """A task's category is the name of its source. Its own moves to the column `subcategory`."""

    sources: dict[str, DataSource | None]

    def __post_init__(self) -> None:
        self._sources = {name: source for name, source in self.sources.items() if source}
        if not self._sources:
            raise ConfigError("data.sources is empty. Add one, as in data.sources.sums=arithmetic.")
        self.templated = all(source.templated for source in self._sources.values())

    def load(self) -> Splits:
        loaded = {name: source.load() for name, source in self._sources.items()}
        notes = [f"{name}: {note}" for name, splits in loaded.items() for note in splits.notes]
        found: dict[str, list[Task]] = {}
        taken: set[str] = set()
        for split in ("test", "validation", "train"):
            tasks = [_of(name, task) for name, splits in loaded.items() for task in getattr(splits, split)]
            found[split] = sorted((task for task in tasks if prompt_key(task) not in taken), key=lambda task: task.id)
            taken.update(map(prompt_key, tasks))
            if dropped := len(tasks) - len(found[split]):
                notes.append(f"{dropped:,} {split} prompts were dropped, since another source holds them out.")
        return Splits(found["train"], found["validation"], found["test"], notes)

    def skips_bad_row(self, task: Task) -> bool:
        return self._sources[str(task.category)].skips_bad_row(task)

    def describe(self) -> str:
        return f"a mix of {', '.join(self._sources)}"


def _of(source: str, task: Task) -> Task:
    columns = {**task.columns, "subcategory": task.category}
    return replace(task, id=content_hash(source, task.id), category=source, columns=columns)
