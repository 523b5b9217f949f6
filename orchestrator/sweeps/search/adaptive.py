"""A study that adds seeds in rounds, until AdaStop has decided between its methods or the rounds are spent."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

from components.statistics.adastop import Decision, adastop
from components.statistics.verdict import possible_failures
from orchestrator.console import console
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.runs.study_folder import StudyFolder
from orchestrator.sweeps.search.base import Search
from orchestrator.sweeps.search.run_factory import RunFactory
from orchestrator.sweeps.spec.axes import folder_name, label
from orchestrator.sweeps.spec.study import AdaptiveSpec


class AdaptiveSearch(Search):
    """Stores a round's scores in `study.json` when its last run has ended, and reads them only from there."""

    def __init__(self, spec: AdaptiveSpec, factory: RunFactory) -> None:
        self._spec, self._factory, self._folder = spec, factory, StudyFolder(factory.root)
        self._objective = spec.objectives[0]
        configs = {label(point): factory.request.compose(point) for point in spec.points()}
        self._methods = spec.methods(configs)
        stored = self._folder.record().get("adastop", {}).get("scores")
        self._scores: dict[str, list[list[float]]] = stored or {name: [] for name in self._methods}
        self._round: dict[str, list[RunFolder]] = {}
        self._problem = ""
        self._decide()

    def runs(self) -> Sequence[RunFolder]:
        """Returns the round's runs interleaved by seed, so that all methods meet the same cluster conditions."""
        return [run for runs in zip(*self._round.values(), strict=True) for run in runs]

    def review(self, is_over: Callable[[RunFolder], bool]) -> None:
        if not self._round or not all(map(is_over, self.runs())):
            return
        scores = {name: self._round_scores(runs) for name, runs in self._round.items()}
        if lost := [name for name in scores if not scores[name]]:
            reason = self._round[lost[0]][0].status()[1] or f"{self._objective.metric} was not a number"
            self._problem, self._round = f"no run of {lost[0]} gave a score in this round: {reason}", {}
            return
        for name in scores:
            self._scores[name].append(scores[name])
        decision = self._decide()
        console().print(f"{'':8}  {decision.summary}")
        if decision.winner and not decision.needs_seeds:
            pooled = {name: list(itertools.chain(*rounds)) for name, rounds in self._gains().items()}
            console().print(f"{'':8}  {possible_failures(pooled, decision.winner, self._spec.alpha)}")

    def conclude(self) -> tuple[Status, str]:
        if self._problem:
            return Status.FAILED, self._problem
        lost = sum(self._spec.seeds_per_round - len(scores) for rounds in self._scores.values() for scores in rounds)
        return Status.FINISHED, f"{lost} run(s) gave no score and were left out" if lost else ""

    def _round_scores(self, runs: Sequence[RunFolder]) -> list[float]:
        scores = (self._objective.score(run) for run in runs if run.status()[0] == Status.FINISHED)
        return [score for score in scores if score is not None]

    def _gains(self) -> dict[str, list[list[float]]]:
        """Returns the scores by method and round, negated if the objective is minimised."""
        sign = self._objective.sign
        return {name: [[sign * x for x in scores] for scores in rounds] for name, rounds in self._scores.items()}

    def _decide(self) -> Decision:
        spec, gains = self._spec, self._gains()
        size = spec.seeds_per_round
        decision = adastop(gains, seeds_per_round=size, max_rounds=spec.max_rounds, alpha=spec.alpha)
        verdict = {"winner": decision.winner, "rounds": decision.rounds, "summary": decision.summary}
        self._folder.update(
            objectives=[dataclasses.asdict(self._objective)],
            adastop=verdict | {"decided": list(map(dataclasses.asdict, decision.decided)), "scores": self._scores},
        )
        seeds = range(decision.rounds * size, (decision.rounds + 1) * size)
        self._round = {name: [self._run(name, seed) for seed in seeds] for name in decision.needs_seeds}
        return decision

    def _run(self, name: str, seed: int) -> RunFolder:
        point, shown = self._methods[name]
        fields = {"swept": shown | {"seed": seed}, "trial": list(self._methods).index(name), "phase": "tune"}
        return self._factory.run(f"{folder_name(shown)}/seed-{seed}", point | {"seed": seed}, **fields)
