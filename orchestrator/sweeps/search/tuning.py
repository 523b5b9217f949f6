"""An Optuna study, run through the ask-and-tell interface.

Trials only train and never import Optuna. The driver reads their folders, reports their metrics and prunes them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import optuna
from optuna.trial import TrialState

from components.errors import ConfigError, RunError
from orchestrator.console import console
from orchestrator.runs import attempts
from orchestrator.runs.checkpoints import Checkpoints, remove_whole
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.runs.metrics_file import MetricsFile
from orchestrator.runs.study_folder import StudyFolder
from orchestrator.sweeps.search import results, samplers
from orchestrator.sweeps.search.base import Search
from orchestrator.sweeps.search.final_runs import FinalRuns
from orchestrator.sweeps.search.journal import Journal
from orchestrator.sweeps.search.run_factory import RunFactory
from orchestrator.sweeps.spec.axes import Point, label
from orchestrator.sweeps.spec.study import TuningSpec

_MAX_FAILURES_IN_A_ROW = 10


@dataclass
class _OpenTrial:
    trial: optuna.Trial
    runs: list[RunFolder]
    steps: int
    reported: set[int]
    pruned_because: str | None
    sizes: list[int] = field(default_factory=list)
    """The sizes of the runs' metrics files when they were last read."""


class TuningSearch(Search):
    def __init__(self, tuning: TuningSpec, factory: RunFactory) -> None:
        self._tuning, self._factory, self._folder = tuning, factory, StudyFolder(factory.root)
        self._journal = Journal(factory.root, factory.request.name, tuning.objectives)
        self._study = self._journal.study
        configs = [each.config for each in factory.checked.values()] or [
            factory.request.compose(point).config for point in tuning.points()
        ]
        first_report = min(config["eval"]["every"] for config in configs) or 1
        self._study.pruner = samplers.pruner(tuning, first_report, max(config["steps"] for config in configs))
        if self._folder.record().get("outdated"):  # Scores from an earlier reward cannot be used for pruning.
            self._study.pruner = optuna.pruners.NopPruner()
        self._open: dict[int, _OpenTrial] = {}
        self._failures: list[str] = []
        self._asked = len(self._journal.trials())
        told = (trial for trial in self._journal.trials() if trial.state.is_finished())
        self._hours = sum(trial.user_attrs.get("gpu_hours", 0.0) for trial in told)
        self._finals: FinalRuns | None = None
        for trial in self._journal.trials(TrialState.RUNNING):
            self._set_sampler(trial.number)
            self._begin(self._journal.reopen(trial.number))
        self._write_results()
        if self._open or self._has_budget():
            self._folder.update(final=None, importances={})
        else:
            self._retrain_winner()

    def runs(self) -> Sequence[RunFolder]:
        return self._finals.runs if self._finals else [run for trial in self._open.values() for run in trial.runs]

    def review(self, is_over: Callable[[RunFolder], bool]) -> None:
        for trial in list(self._open.values()):
            over = [run for run in trial.runs if is_over(run)]
            lost = [run for run in over if run.record()["status"] in (Status.FAILED, Status.CANCELLED)]
            self._report(trial)
            if len(over) == len(trial.runs):
                self._finish_trial(trial, lost)
            elif trial.pruned_because:
                _stop(trial.runs, over, Status.PRUNED, trial.pruned_because)
            elif lost:
                _stop(trial.runs, over, Status.CANCELLED, "another seed of its trial did not finish")

    def grow(self) -> bool:
        if len(self._failures) >= _MAX_FAILURES_IN_A_ROW:
            if self._open:
                return False
            raise RunError(f"{len(self._failures)} trials in a row have failed. The last: {self._failures[-1]}")
        if self._finals is None and self._has_budget():
            self._set_sampler(self._asked)
            self._asked += 1
            self._begin(self._study.ask())
            self._write_results()
            return True
        if self._finals is None and not self._open:
            self._retrain_winner()
            return True
        return False

    def conclude(self) -> tuple[Status, str]:
        assert self._finals is not None
        return self._finals.conclude()

    def _has_budget(self) -> bool:
        trials, hours = self._tuning.max_trials, self._tuning.gpu_hours
        if trials and self._asked >= trials:
            return False
        if not hours or (self._factory.root / _name(self._asked)).exists():
            return True
        return self._hours + sum(map(attempts.device_hours, self.runs())) < hours

    def _set_sampler(self, number: int) -> None:
        """Sets the trial's sampler. A trial that is missing from the journal keeps the values in its folder."""
        runs = RunFolder.find(self._factory.root / _name(number))
        self._study.sampler = samplers.sampler(self._tuning, number, runs[0].record()["swept"] if runs else None)

    def _begin(self, trial: optuna.Trial) -> None:
        point, seeds, name = self._tuning.search_space.suggest(trial), self._tuning.tuning_seeds, _name(trial.number)
        if "point" not in trial.user_attrs:  # Written last, so a half-written line never loses a parameter.
            trial.set_user_attr("point", point)
            console().print(f"{'':8}  {name}  {label(point)}")
        point = trial.user_attrs["point"]
        try:
            runs = [self._run(trial.number, point, seed, len(seeds) > 1) for seed in seeds]
        except ConfigError as error:  # This combination of values is invalid.
            console().print(f"{'':8}  {name}  failed: {error}")
            self._tell(trial, TrialState.FAIL, str(error))
            return
        reported = set(self._journal.trials()[trial.number].intermediate_values)
        steps = runs[0].config()["steps"]
        self._open[trial.number] = _OpenTrial(trial, runs, steps, reported, trial.user_attrs.get("pruned_because"))

    def _run(self, number: int, point: Point, seed: int, has_several_seeds: bool) -> RunFolder:
        name = f"{_name(number)}/seed-{seed}" if has_several_seeds else _name(number)
        swept = point | ({"seed": seed} if has_several_seeds else {})
        return self._factory.run(
            name, point | {"seed": seed, "eval.test": False}, swept=swept, trial=number, phase="tune"
        )

    def _report(self, trial: _OpenTrial) -> None:
        """Reports the mean over the trial's seeds at each step that all have reached, and checks for pruning."""
        sizes = [run.metrics_file.stat().st_size if run.metrics_file.exists() else 0 for run in trial.runs]
        if len(self._tuning.objectives) > 1 or trial.pruned_because or sizes == trial.sizes:
            return
        trial.sizes, metric = sizes, self._tuning.objectives[0].metric
        curves = [MetricsFile(run).curve(metric) for run in trial.runs]
        # Step 0 says nothing of the settings.
        for step in sorted(set(curves[0]).intersection(*curves[1:]) - trial.reported - {0}):
            trial.trial.report(value := fmean(curve[step] for curve in curves), step)
            trial.reported.add(step)
            if step < trial.steps and trial.trial.should_prune():
                trial.pruned_because = f"{metric} was {value:.4g} at step {step}, behind other trials"
                trial.trial.set_user_attr("pruned_because", trial.pruned_because)
                return

    def _finish_trial(self, trial: _OpenTrial, lost: list[RunFolder]) -> None:
        self._hours += (hours := sum(map(attempts.device_hours, trial.runs)))
        trial.trial.set_user_attr("gpu_hours", hours)
        records = [run.record() for run in trial.runs]
        if pruned := [record for record in records if record["status"] == Status.PRUNED]:
            for run in trial.runs:
                _free_checkpoints(run)
            self._tell(trial.trial, TrialState.PRUNED, pruned[0]["reason"])
        elif lost:
            # The seed that failed, rather than those that were cancelled because of it.
            record = min((run.record() for run in lost), key=lambda record: "another seed" in record["reason"])
            prefix = "cancelled " if record["status"] == Status.CANCELLED else ""
            self._tell(trial.trial, TrialState.FAIL, prefix + record["reason"])
        else:
            self._tell_scores(trial)
        del self._open[trial.trial.number]
        self._write_results()

    def _tell_scores(self, trial: _OpenTrial) -> None:
        values = []
        for objective in self._tuning.objectives:
            scores = [objective.score(run) for run in trial.runs]
            if None in scores:
                return self._tell(trial.trial, TrialState.FAIL, f"{objective.metric} was not a number in the end")
            values.append(fmean(score or 0.0 for score in scores))
        self._study.tell(trial.trial, values)
        return self._failures.clear()

    def _tell(self, trial: optuna.Trial, state: TrialState, reason: str) -> None:
        trial.set_user_attr("reason", reason)
        self._study.tell(trial, state=state)
        self._failures = [*self._failures, reason] if state == TrialState.FAIL else []

    def _write_results(self) -> None:
        results.write_trials(self._folder, self._journal.trials(), self._tuning)

    def _retrain_winner(self) -> None:
        results.write_importances(self._folder, self._study, self._tuning)
        self._finals = FinalRuns(self._tuning, self._factory)


def _name(number: int) -> str:
    return f"trial_{number:04d}"


def _stop(runs: Sequence[RunFolder], over: Sequence[RunFolder], status: Status, reason: str) -> None:
    """Asks the unfinished runs to stop.

    This is repeated, because a run that gets a signal may overwrite the request.
    """
    for run in runs:
        if run not in over and (run.stop_request() or (Status.STOPPED,))[0] == Status.STOPPED:
            run.request_stop(status, reason)


def _free_checkpoints(run: RunFolder) -> None:
    Checkpoints(run).delete_all()
    remove_whole(run.model_dir)
