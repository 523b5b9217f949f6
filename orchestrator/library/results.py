"""What `baton.train` and its kin return: views of a folder, which read it again each time that they are asked."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from components.errors import ConfigError, RunError
from orchestrator.console import near
from orchestrator.printable import printable
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import SET_PREFIX, RunFolder
from orchestrator.runs.study_folder import StudyFolder

_SCORES_IN_REPR = ("pass_at_1", "reward", "loss")


@dataclass(frozen=True, repr=False)
class Run:
    """A training or an evaluation. It can stand wherever a path can, as in `baton.compare(first, second)`."""

    path: Path
    """The run folder."""

    @property
    def status(self) -> str:
        """One of "finished", "stopped", "cancelled", "failed", "pruned", "running" and "queued"."""
        return self._folder.status()[0].value

    @property
    def reason(self) -> str:
        """Why the run ended before its last step, or else an empty string."""
        return self._folder.status()[1]

    @property
    def model_dir(self) -> Path | None:
        """The trained model as a Hugging Face folder. It is None until a training has finished."""
        return self._folder.model_dir if self._folder.model_dir.is_dir() else None

    @property
    def config(self) -> dict[str, Any]:
        """All of the run's settings, as nested dicts."""
        return self._folder.config()

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The lines of `metrics.jsonl`: one dict for each step. Step 0 holds the evaluation before training."""
        return self._folder.metrics()

    @property
    def scores(self) -> dict[str, float]:
        """The latest evaluation's `eval/…` metrics without that prefix, such as `scores["pass_at_1"]`."""
        for line in reversed(self.metrics):
            scores = {name.removeprefix("eval/"): value for name, value in line.items() if name.startswith("eval/")}
            if scores:
                return scores
        return {}

    def rollouts(self) -> list[dict[str, Any]]:
        """The lines of `rollouts.jsonl`: the training episodes that were logged, up to `log.rollouts` in each step."""
        return list(read_lines(self._folder.rollouts_file))

    def evaluation(self, split: str | None = None, step: int | None = None) -> list[dict[str, Any]]:
        """One dict for each task of an evaluation, with its `samples`. The default is the latest evaluation."""
        stored = self._folder.evals()
        matching = [each for each in stored if split in (None, each[0]) and step in (None, each[1])]
        if not matching:
            known = ", ".join(f"{name} at step {number}" for name, number in stored) or "none"
            raise RunError(f"The run in {near(self.path)} has no such evaluation. It has: {known}.")
        name, number = max(matching, key=lambda each: (each[1], not each[0].startswith(SET_PREFIX), each[0]))
        return list(read_lines(self._folder.eval_file(name, number)))

    @property
    def _folder(self) -> RunFolder:
        return RunFolder(self.path)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        facts = [repr(str(near(self.path)))]
        try:
            facts.append(f"status={self.status!r}")
            if self.reason:
                facts.append(f"reason={self.reason.splitlines()[0]!r}")
            if self._folder.record()["kind"] == "train":
                last = max((line["step"] for line in self.metrics), default=0)
                facts.append(f"step={last}/{self.config['steps']}")
            scores = self.scores
            facts += [f"{name}={scores[name]:.3g}" for name in _SCORES_IN_REPR if scores.get(name) is not None]
        except (OSError, RunError):
            facts.append("unreadable")
        return printable(f"Run({', '.join(facts)})")


@dataclass(frozen=True, repr=False)
class Sweep:
    """A grid, a study or a recipe. It can stand wherever a path can, as in `baton.compare(sweep)`."""

    path: Path
    """The folder that holds its runs."""

    @property
    def status(self) -> str:
        """One of the words that `Run.status` has."""
        return StudyFolder(self.path).status()[0].value

    @property
    def reason(self) -> str:
        return StudyFolder(self.path).status()[1]

    @property
    def runs(self) -> list[Run]:
        return [Run(folder.path) for folder in RunFolder.find(self.path)]

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return printable(f"Sweep({str(near(self.path))!r}, status={self.status!r}, runs={len(self.runs)})")


def load_run(path: str | os.PathLike[str]) -> Run:
    """Opens the folder of a run, whether Python or the command line began it, and whether or not it has ended."""
    if not isinstance(path, str | os.PathLike):
        raise ConfigError(f"A run's folder is given as a string or a Path, not as a {type(path).__name__}.")
    folder = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 - it accepts a name such as ~old
    if not RunFolder(folder).exists() and (below := RunFolder.find(folder)):
        raise RunError(f"{near(folder)} is not a run, but it holds runs. Give one, such as {near(below[0].path)}.")
    return Run(RunFolder.open(folder).path)
