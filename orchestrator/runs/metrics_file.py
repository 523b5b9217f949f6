"""Reads one metric from `metrics.jsonl` without parsing the rest, since the driver and `status` poll many runs."""

import json
import re

from orchestrator.runs.folder import RunFolder

_STEP = re.compile(rb'"step":\s*(\d+)')


class MetricsFile:
    def __init__(self, run: RunFolder) -> None:
        try:
            self._text = run.metrics_file.read_bytes()
        except FileNotFoundError:
            self._text = b""
        self._end = self._text.rfind(b"\n") + 1  # The last line may be half written.

    def has(self, metric: str) -> bool:
        """Returns whether the metric was ever logged, even if its value was null."""
        return _name(metric) in self._text

    def values(self, metric: str) -> list[float]:
        return list(map(float, _pattern(metric).findall(self._text, 0, self._end)))

    def curve(self, metric: str) -> dict[int, float]:
        """Returns the metric's values by step."""
        found = _pattern(metric).finditer(self._text, 0, self._end)
        return {self._step_at(value.start()): float(value[1]) for value in found}

    def last(self, metric: str) -> float | None:
        start = self._text.rfind(_name(metric), 0, self._end)
        value = _pattern(metric).match(self._text, start) if start >= 0 else None
        return float(value[1]) if value else None

    def step(self) -> int:
        return self._step_at(self._end - 1) if self._end else 0

    def _step_at(self, position: int) -> int:
        step = _STEP.search(self._text, self._text.rfind(b"\n", 0, position) + 1)
        return int(step[1]) if step else 0


def _name(metric: str) -> bytes:
    return json.dumps(metric, ensure_ascii=False).encode() + b":"


def _pattern(metric: str) -> re.Pattern[bytes]:
    return re.compile(re.escape(_name(metric)) + rb"\s*(-?\d[\d.eE+-]*)")
