"""Turns a callback's `trainer.should_stop = True` into the end of the run."""

from typing import Any

from orchestrator.controller.state import RunState
from orchestrator.runs.folder import RunFolder


class EarlyEnd:
    """The decision is also written to `run.json` at once, so that it outlives a kill before the last checkpoint."""

    def __init__(self, folder: RunFolder, state: RunState, steps: int) -> None:
        self._folder, self._state, self._steps = folder, state, steps
        self._recorded = folder.record().get("ended_early")
        self._cause: str | None = None
        if state.ended_early and state.ended_early[0] != steps:  # The user has resumed it with other `steps`.
            state.ended_early = None

    def request(self, callback: Any) -> None:
        """Note that this callback has asked for the end. The step in hand is completed first."""
        explanation = getattr(callback, "stopping_reason_message", None)  # Lightning's `EarlyStopping` has one.
        cause = type(callback).__name__
        if explanation:
            cause += f": {explanation.removesuffix(' Signaling Trainer to stop.').rstrip('.')}"
        self._cause = self._cause or cause

    def decide(self) -> None:
        """End the run at its last completed step if that has been asked for, in this attempt or a killed one."""
        state, step = self._state, self._state.completed.step
        if state.ended_early or step == 0:  # Before step 1 there is no checkpoint to export.
            return
        cause, self._cause = self._cause, None
        if self._recorded and self._recorded["step"] == step:
            if self._recorded["steps"] == self._steps:
                state.ended_early = (self._steps, self._recorded["reason"])
            return  # With other `steps`, the user has overruled the callback.
        if cause:
            reason = f"ended early at step {step} of {self._steps} by {cause}"
            self._folder.update(ended_early={"step": step, "steps": self._steps, "reason": reason})
            state.ended_early = (self._steps, reason)
