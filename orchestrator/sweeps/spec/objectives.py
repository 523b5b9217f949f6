"""The metrics that a study maximises or minimises."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from components.errors import ConfigError, did_you_mean
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.metrics_file import MetricsFile

Direction = Literal["maximize", "minimize"]
_DIRECTIONS: dict[str, Direction] = {"max": "maximize", "min": "minimize"}
_SPELLING = re.compile(r"(max|min)(imi[sz]e)?")


@dataclass(frozen=True)
class Objective:
    metric: str
    direction: Direction

    @property
    def sign(self) -> int:
        return 1 if self.direction == "maximize" else -1

    def check(self, config: Mapping[str, Any]) -> None:
        section, _, name = self.metric.partition("/")
        if section != "eval" and name:
            return  # Components log metrics of their own, so only a finished run can tell.
        known = [f"eval/{name}" for name in ("pass_at_1", f"pass_at_{config['eval']['samples']}")]
        known += ["eval/reward", "eval/length", "eval/truncated"]
        known += [f"eval/{name}" for name in ("watch", "kl", "ece", "brier", "loss", "pair_accuracy", "pair_margin")]
        of_sets = (f"{each}/" for each, own in (config["eval"].get("sets") or {}).items() if own)
        if self.metric not in known and not name.startswith(("accuracy/", "env_", *of_sets)):
            needs = re.fullmatch(r"pass_at_(\d+)", name)
            advice = f"Set eval.samples={needs[1]}." if needs else did_you_mean(self.metric, set(known))
            raise ConfigError(f"No run would log the objective {self.metric}. {advice}")
        if not config["eval"]["every"]:
            raise ConfigError(f"The objective {self.metric} is never measured with eval.every=0. Raise that.")

    def score(self, run: RunFolder) -> float | None:
        """Returns the last value of the metric in a finished run, or None if that was not a finite number."""
        run.require_last_metrics()
        metrics = MetricsFile(run)
        if not metrics.has(self.metric):
            logged = {name for line in run.metrics() for name in line}
            raise ConfigError(
                f"{run.path} has finished without the objective {self.metric}. {did_you_mean(self.metric, logged)} "
                "Start the study again in another run_dir."
            )
        return metrics.last(self.metric)


def read_objectives(written: str | list[str] | dict[str, str]) -> list[Objective]:
    """Parses `sweep.objective`. A metric without a direction is maximised, unless it is a loss."""
    if isinstance(written, list):
        raise ConfigError("Give each objective its direction, as in {eval/pass_at_1: maximize, eval/length: minimize}.")
    objectives = []
    if isinstance(written, str):
        written = {written: "minimize" if written.endswith("/loss") else "maximize"}
    for metric, direction in written.items():
        if not (word := _SPELLING.fullmatch(direction.lower())):
            raise ConfigError(
                f"sweep.objective has {metric}: {direction}. Write each metric with its direction, as in "
                "{eval/length: minimize}."
            )
        if metric.startswith("test/"):
            raise ConfigError(
                f"A winner that is picked on {metric} would look better on the test split than it is. "
                f"Use {metric.replace('test/', 'eval/')}; a study scores its winner on the test split afterwards."
            )
        objectives.append(Objective(metric, _DIRECTIONS[word[1]]))
    if not objectives:
        raise ConfigError("sweep.objective is empty. Name a metric, such as eval/pass_at_1.")
    return objectives
