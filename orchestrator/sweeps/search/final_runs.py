"""Trains a study's best trial again on fresh seeds, and scores it on the test split.

The best of many tuning scores is partly luck, so it is this second score that a study reports.
"""

import tempfile
from pathlib import Path
from statistics import fmean

import yaml

from orchestrator.runs.files import write_atomically
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.runs.metrics_file import MetricsFile
from orchestrator.runs.study_folder import StudyFolder
from orchestrator.sweeps.search.run_factory import RunFactory
from orchestrator.sweeps.spec.axes import label
from orchestrator.sweeps.spec.study import TuningSpec


class FinalRuns:
    def __init__(self, tuning: TuningSpec, factory: RunFactory) -> None:
        self._tuning, self._folder = tuning, StudyFolder(factory.root)
        record = self._folder.record()
        self._best: int | None = record["best"]
        self.runs: list[RunFolder] = []
        if self._best is None:
            return
        point, name = record["trials"][self._best]["params"], f"final_{self._best:04d}"
        config = factory.request.compose(point).config | {"run_dir": None}
        heading = f"# Trial {self._best}: {' '.join(label(point).split())}\n"
        write_atomically(
            factory.root / "best.yaml", heading + yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        )
        for earlier in factory.root.glob("final_*"):
            if earlier.name != name:  # The study was extended and has a new winner.
                earlier.replace(Path(tempfile.mkdtemp(prefix=f".superseded_{earlier.name}_", dir=factory.root)))
        for seed in tuning.final_seed_list:
            fields = {"swept": point | {"seed": seed}, "trial": self._best, "phase": "final"}
            self.runs.append(factory.run(f"{name}/seed-{seed}", point | {"seed": seed, "eval.test": True}, **fields))

    def conclude(self) -> tuple[Status, str]:
        if self._best is None:
            return Status.FAILED, f"no trial finished. The last: {self._folder.record()['trials'][-1]['reason']}"
        finished = [run for run in self.runs if run.status()[0] == Status.FINISHED]
        metrics = ["eval/pass_at_1", *(objective.metric for objective in self._tuning.objectives)]
        each = {
            name: [value for run in finished if (value := MetricsFile(run).last(name)) is not None]
            for name in (metric.replace("eval/", "test/") for metric in metrics)
        }
        final = {
            "trial": self._best,
            "seeds": [run.config()["seed"] for run in finished],
            "scores": {name: fmean(values) for name, values in each.items() if values},
            "by_seed": each,
        }
        self._folder.update(final=final if finished else None)
        if lost := [run for run in self.runs if run not in finished]:
            reason = f"{len(lost)} of the winner's {len(self.runs)} final runs did not finish: {lost[0].status()[1]}"
            return Status.FINISHED if finished else Status.FAILED, reason
        return Status.FINISHED, ""
