"""AdaStop (Mathieu et al. 2023): add seeds in rounds until every pair of methods is decided or the rounds are spent.

After round k, a pair's statistic is |sum over rounds of (mean of one - mean of the other)|. Its null distribution
comes from relabelling the runs within each round. By round k of K, at most a share level * k / K of the relabellings
may have crossed a bound, and the pair is decided if the true labels are among them.

Three things differ from the authors' package, to hold the level. It takes its bound from signed differences and tests
absolute ones; here both are absolute. It holds the largest statistic of all pairs against one bound, which errs too
often with small rounds; here each pair has its own test, at Holm's level: alpha over the number of undecided pairs.
And relabelling errs too often where the spreads differ, so all seeds so far must also pass the test for fixed seeds,
at the level that the round's bound has by itself.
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
from components.statistics.significance import difference_p, without_rounding_noise

RELABELLINGS = 10_000


@dataclass(frozen=True)
class Decided:
    better: str
    worse: str
    round: int
    """The round that decided the pair, counted from 1."""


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


@dataclass(frozen=True)
class _Round:
    sums: Array
    """[relabelling]: the signed statistic after this round."""
    pooled_p: float
    """The p-value of the test for fixed seeds, on all seeds so far."""


class _PairTest:
    def __init__(self, max_rounds: int) -> None:
        self._max_rounds = max_rounds
        self._sums = np.zeros(RELABELLINGS)  # Relabelling 0 is the truth.
        self._tolerance = 0.0  # Keeps rounding from breaking ties, which would decide a pair of equal scores.
        self._ours: list[float] = []
        self._theirs: list[float] = []
        self._rounds: list[_Round] = []

    def add_round(self, ours: Sequence[float], theirs: Sequence[float]) -> None:
        if len(ours) and len(theirs):
            pooled = np.concatenate([ours, theirs])
            self._sums = self._sums + pooled @ _relabellings(len(self._rounds), len(ours), len(theirs))
            self._tolerance += 1e-9 * np.abs(pooled).max()
        self._ours += ours
        self._theirs += theirs
        x, y = without_rounding_noise(self._ours), without_rounding_noise(self._theirs)
        # Rounds that lost runs can make the pooled means lean the other way.
        is_testable = min(len(x), len(y)) > 1 and self._sums[0] * (x.mean() - y.mean()) > 0
        self._rounds.append(_Round(self._sums, float(difference_p(x, y)) if is_testable else 1.0))

    def lead(self, level: float) -> float:
        """Returns the signed statistic of the round that decided the pair, or 0 if no round has."""
        if all(each.pooled_p > level for each in self._rounds):
            return 0.0
        crossed = np.zeros(RELABELLINGS, dtype=bool)
        for number, each in enumerate(self._rounds, 1):
            budget, sizes = int(level * number / self._max_rounds * RELABELLINGS + 1e-9), np.abs(each.sums)
            rank = int(crossed.sum()) - budget - 1
            is_beyond = sizes > np.partition(sizes[~crossed], rank)[rank] + self._tolerance
            crossed |= is_beyond
            unspent = budget - crossed.sum()  # Ties among few relabellings leave some.
            if crossed[0] and each.pooled_p <= (is_beyond.sum() + unspent) / RELABELLINGS:
                return float(each.sums[0])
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
        summary = f"{winner} wins on these seeds, {how}."
    elif waiting:
        summary = f"No winner yet {how}: more seeds are needed."
    elif decided:
        summary = f"No single winner {how}: {len(decided)} of {len(decided) + len(undecided)} pairs differ."
    else:
        summary = f"No difference detected {how}."
    return Decision(rounds, decided, undecided, waiting, winner, summary)
