"""AdaStop (Mathieu et al. 2023): add seeds in rounds until every pair of methods is decided or the rounds are spent.

After round k, a pair's statistic is |sum over rounds of (mean of one - mean of the other)|. Its null distribution
comes from relabelling the runs within each round. By round k of K, at most a share level * k / K of the relabellings
may have crossed a bound, and the pair is decided if the true labels are among them.

Two things differ from the authors' package, to hold the level. It takes its bound from signed differences and tests
absolute ones; here both are absolute. It holds the largest statistic of all pairs against one bound, which errs too
often with small rounds; here each pair has its own test, at Holm's level: alpha over the number of undecided pairs.
Relabellings are drawn from a fixed seed, and no pair is called equal early.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from components.errors import ConfigError
from components.statistics.aggregates import Array

RELABELLINGS = 10_000


@dataclass(frozen=True)
class Decided:
    better: str
    worse: str
    round: int
    """Counted from 1."""


@dataclass(frozen=True)
class Decision:
    rounds: int
    """How many rounds were complete and used."""
    decided: list[Decided]
    undecided: list[tuple[str, str]]
    needs_seeds: list[str]
    """The methods that lack round number `rounds + 1`. Empty when the study is over."""
    winner: str | None
    """The method that beat every other."""
    summary: str


class _PairTest:
    def __init__(self, max_rounds: int) -> None:
        self._max_rounds = max_rounds
        self._sums = np.zeros(RELABELLINGS)  # Relabelling 0 is the truth.
        self._tolerance = 0.0  # Keeps rounding from breaking ties, which would decide a pair of equal scores.
        self._history: list[tuple[Array, int]] = []
        """For each round, the sums and how many of them are as far out as the true one."""

    def add_round(self, ours: Sequence[float], theirs: Sequence[float]) -> None:
        if len(ours) and len(theirs):
            pooled = np.concatenate([ours, theirs])
            self._sums = self._sums + pooled @ _relabellings(len(self._history), len(ours), len(theirs))
            self._tolerance += 1e-9 * np.abs(pooled).max()
        as_far = np.count_nonzero(np.abs(self._sums) >= abs(self._sums[0]) - self._tolerance)
        self._history.append((self._sums, int(as_far)))

    def lead(self, level: float) -> float:
        """The signed statistic in the round in which it crossed its bound, or 0 if it has not."""
        budgets = [int(level * (k + 1) / self._max_rounds * RELABELLINGS + 1e-9) for k in range(len(self._history))]
        if all(as_far > budget for (_, as_far), budget in zip(self._history, budgets, strict=True)):
            return 0.0  # It would not cross even if a round had the whole budget to itself.
        crossed = np.zeros(RELABELLINGS, dtype=bool)
        for (sums, _), budget in zip(self._history, budgets, strict=True):
            rank = int(crossed.sum()) - budget - 1
            crossed |= np.abs(sums) > np.partition(np.abs(sums[~crossed]), rank)[rank] + self._tolerance
            if crossed[0]:
                return float(sums[0])
        return 0.0


def check_settings(seeds_per_round: int, max_rounds: int, alpha: float, methods: int = 2) -> None:
    """Refuse a study that could decide nothing, whatever its scores."""
    if methods < 2:
        raise ConfigError(f"Adaptive seeds compare at least two methods, and there are {methods}.")
    if seeds_per_round < 1 or max_rounds < 1 or not 0 < alpha < 1:
        raise ConfigError("Adaptive seeds need at least 1 seed per round, at least 1 round, and alpha between 0 and 1.")
    smallest_p = max(2 / math.comb(2 * seeds_per_round, seeds_per_round) ** max_rounds, 1 / RELABELLINGS)
    if (adjusted := smallest_p * math.comb(methods, 2)) > alpha:
        raise ConfigError(
            f"{max_rounds} round(s) of {seeds_per_round} seed(s) can never reach alpha={alpha:g} for {methods} "
            f"methods: the smallest possible p is {adjusted:.2g}. Allow more rounds or seeds, or compare fewer methods."
        )


def adastop(
    scores: Mapping[str, Sequence[Sequence[float]]], *, seeds_per_round: int, max_rounds: int, alpha: float = 0.05
) -> Decision:
    """Replay the rounds so far. `scores[method][round]` holds a finished round's scores; higher is better.

    A round that lost runs may be short, or empty. A method without rounds is asked for its first.
    """
    check_settings(seeds_per_round, max_rounds, alpha, len(scores))
    _check_scores(scores, seeds_per_round)
    tests = {pair: _PairTest(max_rounds) for pair in itertools.combinations(sorted(scores), 2)}
    decided: list[Decided] = []
    rounds = 0
    while tests and rounds < max_rounds:
        if waiting := [name for name in scores if len(scores[name]) <= rounds and any(name in pair for pair in tests)]:
            return _decision(scores, rounds, decided, list(tests), waiting, alpha)
        for (first, second), test in tests.items():
            test.add_round(scores[first][rounds], scores[second][rounds])
        rounds += 1
        while leads := {pair: lead for pair, test in tests.items() if (lead := test.lead(alpha / len(tests)))}:
            for (first, second), lead in leads.items():
                decided.append(Decided(first, second, rounds) if lead > 0 else Decided(second, first, rounds))
                del tests[first, second]
    return _decision(scores, rounds, decided, list(tests), [], alpha)


def _check_scores(scores: Mapping[str, Sequence[Sequence[float]]], seeds_per_round: int) -> None:
    for name, rounds in scores.items():
        for batch in rounds:
            if len(batch) > seeds_per_round or not all(map(math.isfinite, batch)):
                raise ValueError(f"A round holds at most {seeds_per_round} finite scores; {name} has {list(batch)}")


@lru_cache(maxsize=64)
def _relabellings(round_index: int, ours: int, theirs: int) -> Array:
    """[run, relabelling]: the weights that turn a round's pooled scores into a difference of means."""
    truth = np.array([1 / ours] * ours + [-1 / theirs] * theirs)
    weights = np.random.default_rng([round_index, ours, theirs]).permuted(np.tile(truth, (RELABELLINGS, 1)), axis=1)
    weights[0] = truth
    return np.ascontiguousarray(weights.T)


def _decision(
    scores: Mapping[str, object],
    rounds: int,
    decided: list[Decided],
    undecided: list[tuple[str, str]],
    waiting: list[str],
    alpha: float,
) -> Decision:
    winner = next((name for name in scores if sum(pair.better == name for pair in decided) == len(scores) - 1), None)
    how = f"after {rounds} round{'s' * (rounds != 1)} of adaptive seeds (AdaStop at the {100 * alpha:g}% level)"
    if winner is not None:
        summary = f"{winner} wins {how}."
    elif waiting:
        summary = f"No winner yet {how}: more seeds are needed."
    elif decided:
        summary = f"No single winner {how}: {len(decided)} of {len(decided) + len(undecided)} pairs differ."
    else:
        summary = f"No difference detected {how}."
    return Decision(rounds, decided, undecided, waiting, winner, summary)
