"""A study's Optuna storage: one journal file, which only the process that holds the driver's lock writes."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

from components.errors import RunError
from orchestrator.runs.files import writing_to
from orchestrator.sweeps.spec.objectives import Objective

FILE = "journal.log"


class _JournalFile(JournalFileBackend):
    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with writing_to(Path(self._file_path)):
            super().append_logs(logs)


class Journal:
    def __init__(self, root: Path, name: str, objectives: Sequence[Objective]) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        _repair(root / FILE)
        self._storage = JournalStorage(_JournalFile(str(root / FILE)))
        directions = [objective.direction for objective in objectives]
        self.study = optuna.create_study(
            storage=self._storage, study_name=name, directions=directions, load_if_exists=True
        )
        self._study_id = self._storage.get_study_id_from_name(name)

    def trials(self, *states: optuna.trial.TrialState) -> list[optuna.trial.FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=states or None)

    def reopen(self, number: int) -> optuna.Trial:
        """Returns a trial that an earlier driver started and that is still running."""
        return optuna.Trial(self.study, self._storage.get_trial_id_from_study_id_trial_number(self._study_id, number))


def _repair(file: Path) -> None:
    """Removes a half-written last line, which would make the journal unreadable once Optuna appended to it.

    What that line recorded is recovered from the run folders.
    """
    file.with_name(f"{file.name}.lock").unlink(missing_ok=True)  # Optuna would wait 30 s for its dead owner.
    if not file.exists():
        return
    *lines, _ = file.read_bytes().split(b"\n")
    size = 0
    for number, line in enumerate(lines, start=1):
        try:
            json.loads(line)
        except ValueError:
            if number < len(lines):
                advice = "Delete the file, and it is made again from the trials' folders."
                raise RunError(f"{file}, line {number} is damaged. {advice}") from None
            break
        size += len(line) + 1
    os.truncate(file, size)
