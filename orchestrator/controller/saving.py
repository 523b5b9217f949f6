"""Saving and restoring a run: the trainer's tensors, and the controller's `RunState` in `state.pt`."""

import dataclasses
import pickle
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from components.errors import RunError
from components.types import Episode, Group, Task
from components.utils.messages import decode, encode
from orchestrator.config.settings import Checkpointing
from orchestrator.controller.metrics import PartResult, UpdateResult
from orchestrator.controller.savable import SAVABLE, load_safely, require_savable
from orchestrator.controller.state import CompletedStep, Method, Part, RunState, UnfinishedStep
from orchestrator.runs.checkpoints import Checkpoints, Position
from orchestrator.runs.export import SCORER_FILE
from orchestrator.runs.files import CannotWrite, flush_to_disk, write_json
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.role_export import ROLES_FILE
from orchestrator.trainer.channel import sendable_classes
from orchestrator.trainer.trainer import Trainer

_STATE, _UPDATES = "state.pt", "updates.safetensors"
_NO_ADDED_TASKS: dict[str, Any] = {"tasks": {"additions": [], "queued": []}}
"""Format 1 has no such state."""


class Saver:
    def __init__(self, folder: RunFolder, settings: Checkpointing, trainer: Trainer, method: Method) -> None:
        self._folder, self._settings, self._trainer, self._method = folder, settings, trainer, method
        self.checkpoints = Checkpoints(folder)
        self._saved = Position(0)

    def restore(self, checkpoint: Path) -> RunState:
        """Restore all but the policy's weights, which it was loaded with."""
        try:
            saved = load_safely(checkpoint / _STATE)
        except pickle.UnpicklingError:
            raise RunError(f"{checkpoint / _STATE} holds objects that are not safe to load. {SAVABLE}") from None
        completed = CompletedStep(**saved["completed"])
        completed.states = _NO_ADDED_TASKS | completed.states
        unfinished = saved.get("unfinished")
        states = unfinished["states"] if unfinished else completed.states
        self._method.restore(states)
        of_algorithm = {name.removeprefix("algo."): each for name, each in states.items() if name.startswith("algo.")}
        self._trainer.load(str(checkpoint.absolute()), of_algorithm)
        state = RunState(completed, **saved["extra"])
        if unfinished:
            updates, results = decode((checkpoint / _UPDATES).read_bytes(), _record_classes())
            groups = self._groups(unfinished["groups"])
            state.unfinished = UnfinishedStep(**unfinished | {"groups": groups, "updates": updates, "results": results})
        self._saved = position_of(state)
        return state

    def is_saved(self, state: RunState) -> bool:
        return position_of(state) <= self._saved

    def save(self, state: RunState, best_step: int | None, *, wait: bool) -> None:
        """Save the state unless that has been done, and then delete the checkpoints that are not to be kept."""
        position = position_of(state)
        if self.is_saved(state):
            self._trainer.wait_for_save()
            self._prune(best_step)
            return
        contents = _contents(state)
        unfinished = state.unfinished if position.updates else None

        def write(write_tensors: Callable[[Path | None], Mapping[str, int]]) -> None:
            self._write(position, contents, unfinished, write_tensors)
            self._prune(best_step)

        self._trainer.save(write)
        self._saved = position
        if wait:
            self._trainer.wait_for_save()

    def disk_need(self, evaluates: bool) -> tuple[int, int, int]:
        """In bytes: one checkpoint, the most that they take together, and the room that there is for them."""
        one = self._trainer.checkpoints.size()
        at_once = self._settings.keep_last + (self._settings.keep_best and evaluates) + 1
        return (
            one,
            one * at_once,
            shutil.disk_usage(self.checkpoints.root).free + one * len(self.checkpoints.positions()),
        )

    def _write(
        self,
        position: Position,
        contents: dict[str, Any],
        unfinished: UnfinishedStep | None,
        write_tensors: Callable[[Path | None], Mapping[str, int]],
    ) -> None:
        checksums: dict[str, int] = {}
        has_asked_ranks = False
        try:
            folder = self._folder
            for log in filter(Path.exists, (folder.metrics_file, *folder.episode_files)):
                flush_to_disk(log)
            require_savable((contents.get("unfinished") or contents["completed"])["states"])  # Not only at the resume.
            with self.checkpoints.writing(position, checksums) as draft:
                has_asked_ranks = True
                checksums |= write_tensors(draft)
                if form := self._method.algo.loss.exported():
                    write_json(draft / SCORER_FILE, form)
                if roles := self._trainer.trained_roles():
                    write_json(draft / ROLES_FILE, roles)
                if unfinished:
                    (draft / _UPDATES).write_bytes(encode((unfinished.updates, unfinished.results)))
                with (draft / _STATE).open("wb") as file:
                    torch.save(contents, file)
        except CannotWrite:
            raise
        except OSError as error:
            raise RunError(
                f"The checkpoint of {position} cannot be written to {self.checkpoints.root.resolve()}: "
                f"{error}. The earlier ones are whole. Make room there and resume."
            ) from None
        finally:
            if not has_asked_ranks:
                write_tensors(None)

    def _prune(self, best_step: int | None) -> None:
        *earlier, last = self.checkpoints.positions() or [Position(0)]
        recent = [*(each for each in earlier if not each.updates), last][-self._settings.keep_last :]
        self.checkpoints.keep_only({*recent, Position(best_step or 0)})

    def _groups(self, saved: list[Any]) -> list[Group]:
        pool = self._method.tasks
        wanted = {task["id"] for own in saved for task in (own["task"], *(task for task, _ in own["episodes"]))}
        known = {task.id: task for task in (*pool.original, *pool.added) if task.id in wanted}

        def task_of(fields: dict[str, Any]) -> Task:
            return dataclasses.replace(known[fields["id"]], **fields) if fields["id"] in known else Task(**fields)

        return [
            Group(task_of(own["task"]), [Episode.from_plain(task_of(task), plain) for task, plain in own["episodes"]])
            for own in saved
        ]


def position_of(state: RunState) -> Position:
    return Position(state.completed.step, len(state.unfinished.results) if state.unfinished else 0)


def _contents(state: RunState) -> dict[str, Any]:
    """What goes into `state.pt`. It is taken at once, since the run goes on while it is written."""
    completed = {
        "step": state.completed.step,
        "metrics": dict(state.completed.metrics),
        "states": state.completed.states,
    }
    names = ("start_weights", "streaks", "callbacks", "evaluated", "ended_early")
    extra = {name: getattr(state, name) for name in names}
    contents: dict[str, Any] = {"completed": completed, "extra": extra}
    if (step := state.unfinished) and step.results:
        completed["states"] = {}
        groups = [
            {"task": _brief(group.task), "episodes": [(_brief(each.task), each.to_plain()) for each in group.episodes]}
            for group in step.groups
        ]
        kept = {
            name: getattr(step, name) for name in ("step", "metrics", "lr_factor", "states", "rollouts", "proposals")
        }
        contents["unfinished"] = kept | {"groups": groups}
    return contents


def _brief(task: Task) -> dict[str, Any]:
    """What a method may have changed of a task, and the run folder records. The rest is found by its id."""
    return {"id": task.id, "prompt": task.prompt, "answer": task.answer, "category": task.category}


def _record_classes() -> list[type]:
    return [*sendable_classes(), Part, PartResult, UpdateResult]
