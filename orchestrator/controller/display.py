"""Progress: a bar on a terminal, a plain line per step elsewhere."""

import functools
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from components.utils.notices import LOG
from orchestrator.console import console, duration, warn

_COLUMNS = {
    "reward/mean": "reward {:.3f}",
    "watch/mean": "watched {:.3f}",
    "train/accuracy": "accuracy {:.0%}",
    "length/mean": "length {:.0f}",
    "time/step": "{:.1f} s/step",
}
_GIVEN_COLUMNS = {"optim/loss": "loss {:.3f}", "pair/accuracy": "pairs right {:.0%}", "time/step": "{:.1f} s/step"}
_EVALS = {"eval": "validation", "test": "test"}


class _Notices(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show = functools.cache(show)

    def emit(self, record: logging.LogRecord) -> None:
        self._show(record.getMessage())


class Display:
    def __init__(self, total: int) -> None:
        self._total = total
        self._console = console()
        self._first: tuple[int, float] | None = None
        self._bar = Progress(
            BarColumn(bar_width=16),
            MofNCompleteColumn(),
            TextColumn("{task.description}", markup=False),
            TextColumn("{task.fields[activity]}", style="dim"),
            console=self._console,
            disable=not (self._console.is_interactive or self._console.is_jupyter),
            refresh_per_second=2,
            transient=True,
        )
        self._task = self._bar.add_task("", total=total, activity="")

    @contextmanager
    def shown(self) -> Iterator[None]:
        self._bar.start()
        try:
            yield
        finally:
            if not self._bar.disable:
                with suppress(OSError):  # The terminal may be gone.
                    self._bar.stop()

    @contextmanager
    def notices(self) -> Iterator[None]:
        """Show what components have to say, each message once."""
        handler = _Notices(self.warn)
        LOG.addHandler(handler)
        LOG.propagate = False
        try:
            yield
        finally:
            LOG.removeHandler(handler)
            LOG.propagate = True

    def say(self, text: str) -> None:
        self._console.print(text)

    def warn(self, message: str) -> None:
        warn(message)

    def activity(self, name: str) -> None:
        self._bar.update(self._task, activity=name)

    def step(self, step: int, metrics: Mapping[str, float | None]) -> None:
        known = {name: value for name, value in metrics.items() if value is not None}
        columns = _COLUMNS if "length/mean" in known else _GIVEN_COLUMNS
        facts = [form.format(known[name]) for name, form in columns.items() if name in known]
        if unscored := known.get("score/unscored"):
            facts.append(f"{unscored:,.0f} unscored")
        self.advance(step, "step", facts)
        for prefix, split in _EVALS.items():
            if known.keys() & {f"{prefix}/length", f"{prefix}/loss"}:
                forms = {"pass_at_1": "pass@1 {:.1%}", "reward": "reward {:.3f}", "length": "length {:.0f}"}
                forms |= {"loss": "loss {:.3f}", "pair_accuracy": "pairs right {:.1%}", "pair_margin": "margin {:.3f}"}
                found = [
                    form.format(known[key]) for name, form in forms.items() if (key := f"{prefix}/{name}") in known
                ]
                own = {name.removeprefix(f"{prefix}/env_"): value for name, value in known.items()}
                found += [f"turns {own['turns']:.1f}"] if "turns" in own else []
                found += [f"{name.replace('_', ' ')} {own[name]:.0%}" for name in own if name.startswith("win_")]
                self.say(f"step {step}/{self._total}  {split}: {'  '.join(found)}")

    def advance(self, done: int, unit: str, facts: list[str]) -> None:
        """The first call starts the clock, and prints no line."""
        starting = self._first is None
        first_done, start = self._first = self._first or (done, time.monotonic())
        if first_done < done < self._total:
            facts = [
                *facts,
                f"{duration((time.monotonic() - start) / (done - first_done) * (self._total - done))} left",
            ]
        self._bar.update(self._task, completed=done, description="  ".join(facts), activity="")
        if self._bar.disable and not starting:
            self.say("  ".join([f"{unit} {done}/{self._total}", *facts]))
