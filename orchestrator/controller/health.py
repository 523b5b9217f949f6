"""Notices, step after step, that a run has gone wrong or cannot learn, and says what to change."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from components.errors import RunError
from components.statistics.hacking import divergence
from components.types import Group, Score
from orchestrator.config.job import Job
from orchestrator.controller.metrics import Metrics
from orchestrator.controller.state import CompletedStep
from orchestrator.runs.folder import RunFolder

FLOAT32_GAP, BFLOAT16_GAP = 0.01, 0.2
"""Well above rounding, which gives about 1e-5 and 0.03."""
_OF_WEIGHTS = ("gradient", "gap")
"""The faults after which the weights may be worse than the last checkpoint's."""
_TREND = ("step", "reward/mean", "reward/unshaped", "watch/mean", "train/accuracy")


class HealthChecks:
    def __init__(
        self, job: Job, max_gap: float, warn: Callable[[str], None], folder: RunFolder, earlier: Sequence[Metrics]
    ) -> None:
        """`earlier` are the metrics of the steps that the run has taken already."""
        self.job, self.max_gap, self.warn, self._folder = job, max_gap, warn, folder
        self._trend = [_of_trend(line) for line in earlier]
        self._has_seen_hacking = bool(folder.record().get("reward_hacking"))
        self._said: set[str] = set()

    def check(self, completed: CompletedStep, streaks: Mapping[str, int]) -> tuple[dict[str, int], RunError | None]:
        """How many steps in a row have had each of this step's faults, and any error that ends the run."""
        metrics, guard = completed.metrics, self.job.guard
        scores = [episode.score for group in completed.groups for episode in group.episodes]
        faults, hindrances = dict(self._faults(metrics, scores)), dict(self._hindrances(metrics, completed.groups))
        idle = [] if _of_every_model(metrics, "optim/loss") or "unscored" in faults else ["idle"]
        streaks = {name: streaks.get(name, 0) + 1 for name in (*faults, *hindrances, *idle)}
        if detail := next((score.detail for score in scores if score.reward is None and score.detail), None):
            self._say_once("error", f"An episode could not be scored and is left out of training: {detail}")
        if metrics.get("filter/episodes") == 0:
            self._say_once(
                "filtered",
                f"The filters ({', '.join(self.job.selection.filters)}) left nothing of {len(completed.groups)} "
                f"sampled groups to train on, so this step had no update. {_signal_advice(metrics)}",
            )
        if streaks.get("idle", 0) >= guard.max_idle:
            return streaks, RunError(
                f"For {guard.max_idle} steps in a row, the curriculum and filters left nothing to train on. "
                f"{_signal_advice(metrics)} To go on as it is, resume with a higher guard.max_idle."
            )
        for name, message in (faults | hindrances).items():
            if streaks[name] >= guard.patience and name in faults:
                return streaks, RunError(f"For {guard.patience} steps in a row, {message}")
            if streaks[name] >= guard.patience:
                self._say_once(name, f"For {guard.patience} steps in a row, {message}")
        self._watch_for_hacking({"step": completed.step} | metrics)
        return streaks, None

    def doubts_weights(self, streaks: Mapping[str, int]) -> bool:
        return any(streaks.get(name, 0) >= self.job.guard.patience for name in _OF_WEIGHTS)

    def _watch_for_hacking(self, line: Metrics) -> None:
        """Warn and record, the first time that the reward rises while the watched one, or else accuracy, falls."""
        self._trend.append(_of_trend(line))
        if self._has_seen_hacking:
            return
        key, name = ("watch/mean", "the watched reward") if self.job.watch else ("train/accuracy", "accuracy")
        pairs = [(each.get("reward/unshaped", each.get("reward/mean")), each.get(key)) for each in self._trend]
        known = [(trained, watched) for trained, watched in pairs if trained is not None and watched is not None]
        if found := divergence([trained for trained, _ in known], [watched for _, watched in known]):
            self.warn(f"The reward may be hacked: {found.words(name)}. Read rollouts.jsonl to see what earns it.")
            self._folder.update(reward_hacking=f"by step {line['step']}, {found.words(name)}")
            self._has_seen_hacking = True

    def _say_once(self, name: str, message: str) -> None:
        if name not in self._said:
            self._said.add(name)
            self.warn(message)

    def _faults(self, metrics: Metrics, scores: Sequence[Score]) -> Iterator[tuple[str, str]]:
        unscored = [score for score in scores if score.reward is None]
        if len(unscored) > self.job.guard.max_unscored * len(scores):
            cause = next((score.detail for score in unscored if score.detail), "the reward returned None")
            cause = cause.partition("\n")[0]  # The traceback was shown with the first warning.
            yield "unscored", f"most episodes could not be scored ({cause}). Mend the reward, then resume."
        if any(_of_every_model(metrics, "optim/skipped")):
            message = "the gradient was NaN or infinite and was not applied. Lower optim.lr, and check your own terms."
            yield "gradient", message
        if (gap := max(_of_every_model(metrics, "policy/gap"), default=0)) > self.max_gap:
            yield (
                "gap",
                f"the engine's log-probabilities were {gap:.3g} from the trainer's, where guard.max_gap allows "
                f"{self.max_gap}. The likely cause is an engine that serves stale weights. If the gap was this large "
                "from the first step, it is rounding in this model instead: set hardware.precision=float32.",
            )

    def _hindrances(self, metrics: Metrics, groups: Sequence[Group]) -> Iterator[tuple[str, str]]:
        if any(group.scored for group in groups):
            for number, method in enumerate((self.job.algo.advantage, *self.job.algo.modifiers.values())):
                if message := method.hindrance(groups):
                    yield f"advantage {number}", message
        if (
            metrics["train/no_signal"] == 1
            and metrics["reward/mean"] is not None
            and self.job.algo.advantage.min_samples > 1
        ):
            advice = _signal_advice(metrics)
            yield (
                "no_signal",
                f"all samples of each prompt got the same reward (mean {metrics['reward/mean']:.3g}), so every "
                f"advantage is zero and nothing is learned from the reward. {advice}",
            )
        if metrics["length/truncated"] == 1:
            yield (
                "truncated",
                f"every response was cut off at {self.job.sampling.max_tokens} tokens. Raise sampling.max_tokens. "
                "A base model may never stop at all under a chat template: try model.prompt_format and sampling.stop.",
            )


def _of_every_model(metrics: Metrics, name: str) -> list[float]:
    """The values of a metric, for the policy and for each other model that has it."""
    own = (value for key, value in metrics.items() if key == name or (key.startswith("models/") and key.endswith(name)))
    return [value for value in own if value is not None]


def _of_trend(line: Metrics) -> Metrics:
    return {name: line[name] for name in _TREND if name in line}


def _signal_advice(metrics: Metrics) -> str:
    if (metrics["train/accuracy"] or 0) > 0.5 or metrics["length/mean"] is None:
        return "The model already solves most of these tasks: use harder data."
    return (
        "Read rollouts.jsonl to see what the model writes and what it earns. Then try easier data, "
        "a higher batch.samples or sampling.temperature, or a prompt that asks for the answer's format."
    )
