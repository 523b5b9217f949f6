"""An index of the groups in a `rollouts.jsonl`. It reads only what has been appended since it last looked."""

import json
import statistics
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

_PROMPT_CHARACTERS = 160


@dataclass(slots=True)
class IndexedGroup:
    key: tuple[int, int | None, str]
    """The step, the group's number in it, and the task. 0.1.0 wrote no number."""
    start: int
    end: int
    """Its lines lie between these positions in the file."""
    prompt: str
    rewards: list[float | None] = field(default_factory=list)
    stop_reasons: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    """What can be searched for, in lower case."""
    mean: float | None = None
    spread: float = 0.0

    def summary(self) -> dict[str, Any]:
        step, _, task = self.key
        return {
            "id": self.start,
            "step": step,
            "task": task,
            "prompt": self.prompt,
            "rewards": self.rewards,
            "mean": self.mean,
        }


@dataclass(frozen=True)
class Query:
    """A group is found if one of its episodes has the reward, the stop reason and the text."""

    first_step: int | None = None
    last_step: int | None = None
    least_reward: float | None = None
    most_reward: float | None = None
    task: str = ""
    stop_reason: str = ""
    text: str = ""

    def finds(self, group: IndexedGroup) -> bool:
        step, _, task = group.key
        if not (_within(step, self.first_step, self.last_step) and task.startswith(self.task)):
            return False
        episodes, text = zip(group.rewards, group.stop_reasons, group.texts, strict=True), self.text.lower()
        return any(
            self.stop_reason in ("", reason) and _within(reward, self.least_reward, self.most_reward) and text in own
            for reward, reason, own in episodes
        )


ORDERS: dict[str, Callable[[IndexedGroup], Any]] = {
    "newest": lambda group: (-group.key[0], group.start),
    "oldest": lambda group: group.start,
    "highest": lambda group: (group.mean is None, -(group.mean or 0)),
    "lowest": lambda group: (group.mean is None, group.mean or 0),
    "spread": lambda group: -group.spread,
    "task": lambda group: group.key[2],
}


class RolloutIndex:
    def __init__(self, file: Path) -> None:
        self._file, self._lock = file, threading.Lock()
        self._groups: list[IndexedGroup] = []
        self._end, self._last_line = 0, b""
        self.stop_reasons: set[str] = set()

    def search(self, query: Query, order: str) -> list[IndexedGroup]:
        with self._lock:
            self._catch_up()
            return sorted(filter(query.finds, self._groups), key=ORDERS[order])

    def episodes(self, start: int) -> list[dict[str, Any]]:
        """Of the group whose lines begin there. There are none if a resume has taken them back."""
        with self._lock:
            self._catch_up()
            if not (group := next((each for each in self._groups if each.start == start), None)):
                return []
            with self._file.open("rb") as file:
                file.seek(start)
                return list(filter(None, map(_parsed, file.read(group.end - start).split(b"\n"))))

    def _catch_up(self) -> None:
        if not self._file.exists():
            return
        with self._file.open("rb") as file:
            file.seek(self._end - len(self._last_line))
            if file.read(len(self._last_line)) != self._last_line:  # A resume has cut the file.
                self._groups, self._end, self._last_line = [], file.seek(0), b""
            first_changed = max(0, len(self._groups) - 1)
            for line in _whole_lines(file):
                if row := _parsed(line):
                    self._add(row, self._end, self._end + len(line))
                self._end, self._last_line = self._end + len(line), line
        for group in self._groups[first_changed:]:
            if scored := [reward for reward in group.rewards if reward is not None]:
                group.mean, group.spread = statistics.fmean(scored), max(scored) - min(scored)

    def _add(self, row: dict[str, Any], start: int, end: int) -> None:
        key, prompt = (row["step"], row.get("group"), row["task_id"]), row["prompt"]
        if not self._groups or self._groups[-1].key != key:
            # The end of a prompt tells it from the others, since solved examples and system prompts come first.
            shown = prompt if len(prompt) <= _PROMPT_CHARACTERS else f"…{prompt[-_PROMPT_CHARACTERS:]}"
            self._groups.append(IndexedGroup(key, start, end, shown))
        group, turns = self._groups[-1], row.get("turns", ())
        texts = [
            prompt,
            row["response"],
            row.get("error", ""),
            *(f"{turn['reply']}\n{turn['observation']}" for turn in turns),
        ]
        group.end = end
        group.rewards.append(row["reward"])
        group.stop_reasons.append(reason := str(row["stop_reason"]))
        group.texts.append("\n".join(texts).lower())
        self.stop_reasons.add(reason)


def _whole_lines(file: BinaryIO) -> Iterator[bytes]:
    for line in file:
        if not line.endswith(b"\n"):  # The run is writing it.
            return
        yield line


def _parsed(line: bytes) -> dict[str, Any] | None:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError):
        return None


def _within(value: float | None, least: float | None, most: float | None) -> bool:
    if least is None and most is None:
        return True
    return value is not None and (least is None or least <= value) and (most is None or value <= most)
