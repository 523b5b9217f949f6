"""Shows progress: a bar on a terminal and in a notebook, and a plain line for each step elsewhere."""

import functools
import html
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from components.utils.notices import LOG
from orchestrator.console import console, duration, in_notebook, warn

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


class _TerminalBar:
    def __init__(self, total: int, terminal: Console) -> None:
        self._progress = Progress(
            BarColumn(bar_width=16),
            MofNCompleteColumn(),
            TextColumn("{task.description}", markup=False),
            TextColumn("{task.fields[activity]}", style="dim"),
            console=terminal,
            refresh_per_second=2,
            transient=True,
        )
        self._task = self._progress.add_task("", total=total, activity="")

    def start(self) -> None:
        self._progress.start()

    def update(self, done: int, facts: str, activity: str) -> None:
        self._progress.update(self._task, completed=done, description=facts, activity=activity)

    def stop(self) -> None:
        with suppress(OSError):  # The terminal may be gone.
            self._progress.stop()


class _NotebookBar:
    """One output of the cell, which is replaced at each update. It is plain HTML, so it needs no widgets."""

    def __init__(self, total: int) -> None:
        self._total, self._done, self._facts = total, 0, ""
        self._output: Any = None

    def start(self) -> None:
        from IPython.display import display

        self._output = display(self._content(""), raw=True, display_id=True)

    def update(self, done: int, facts: str, activity: str) -> None:
        self._done, self._facts = done, facts
        if self._output:
            self._output.update(self._content(activity), raw=True)

    def stop(self) -> None:
        self.update(self._done, self._facts, "")
        self._output = None

    def _content(self, activity: str) -> dict[str, str]:
        text = "  ".join(filter(None, [f"{self._done}/{self._total}", self._facts, activity]))
        bar = f'<progress value="{self._done}" max="{self._total}"></progress>'
        return {"text/plain": text, "text/html": f'{bar} <span style="white-space: pre">{html.escape(text)}</span>'}


class Display:
    """What a run prints while it works. `total` is its number of steps, or of tasks in an evaluation."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._console = console()
        self._first: tuple[int, float] | None = None
        self._done, self._facts = 0, ""
        self._bar: _NotebookBar | _TerminalBar | None = None
        if in_notebook():
            self._bar = _NotebookBar(total)
        elif self._console.is_interactive:
            self._bar = _TerminalBar(total, self._console)

    @contextmanager
    def shown(self) -> Iterator[None]:
        if self._bar:
            self._bar.start()
        try:
            yield
        finally:
            if self._bar:
                self._bar.stop()

    @contextmanager
    def notices(self) -> Iterator[None]:
        """Shows the warnings that components log, each message once."""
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
        if self._bar:
            self._bar.update(self._done, self._facts, name)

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
        self._done, self._facts = done, "  ".join(facts)
        if self._bar:
            self._bar.update(done, self._facts, "")
        elif not starting:
            self.say("  ".join([f"{unit} {done}/{self._total}", *facts]))
