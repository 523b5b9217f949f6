"""AdaStop (Mathieu et al. 2023): add seeds in rounds until every pair of methods is decided or the rounds are spent.

After round k, a pair's statistic is |sum over rounds of (mean of one - mean of the other)|. Its null distribution
comes from relabelling the runs within each round. The largest statistic among the undecided pairs is held against
the same maximum of each relabelling, and by round k of K at most alpha * k / K of the relabellings may have crossed.

The authors' package takes its bound from signed differences and tests absolute ones, which can double the level.
Here both are absolute. Relabellings are always drawn, from a fixed seed, and no pair is accepted as equal early.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from components.errors import ConfigError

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


def check_settings(seeds_per_round: int, max_rounds: int, alpha: float) -> None:
    """Refuse a study that could decide nothing, whatever its scores."""
    if seeds_per_round < 1 or max_rounds < 1 or not 0 < alpha < 1:
        raise ConfigError("Adaptive seeds need at least 1 seed per round, at least 1 round, and alpha between 0 and 1.")
    smallest_p = max(2 / math.comb(2 * seeds_per_round, seeds_per_round) ** max_rounds, 1 / RELABELLINGS)
    if smallest_p > alpha:
        raise ConfigError(
            f"{max_rounds} round(s) of {seeds_per_round} seed(s) can never reach alpha={alpha:g}: the smallest "
            f"possible p is {smallest_p:.2g}. Allow more rounds or more seeds per round, or raise alpha."
        )


def adastop(
    scores: Mapping[str, Sequence[Sequence[float]]], *, seeds_per_round: int, max_rounds: int, alpha: float = 0.05
) -> Decision:
    """Replay the rounds so far. `scores[method][round]` holds a finished round's scores; higher is better.

    A round that lost runs may be short, or empty. A method without rounds is asked for its first.
    """
    check_settings(seeds_per_round, max_rounds, alpha)
    _check_scores(scores, seeds_per_round)
    pairs = list(itertools.combinations(sorted(scores), 2))
    sums = np.zeros((len(pairs), RELABELLINGS))  # [pair, relabelling]; relabelling 0 is the truth.
    crossed = np.zeros(RELABELLINGS, dtype=bool)
    decided: list[Decided] = []
    rounds = 0
    while pairs and rounds < max_rounds:
        if waiting := [name for name in scores if len(scores[name]) <= rounds and any(name in pair for pair in pairs)]:
            return _decision(scores, rounds, decided, pairs, waiting, alpha)
        for row, (first, second) in zip(sums, pairs, strict=True):
            ours, theirs = scores[first][rounds], scores[second][rounds]
            if len(ours) and len(theirs):
                row += np.concatenate([ours, theirs]) @ _relabellings(rounds, len(ours), len(theirs))
        rounds += 1
        allowed = math.floor(alpha * rounds / max_rounds * RELABELLINGS + 1e-9) - int(crossed.sum())
        tolerance = 1e-9 * max(
            (abs(score) for held in scores.values() for batch in held[:rounds] for score in batch), default=0
        )
        while pairs:
            largest = np.abs(sums).max(axis=0)
            # The tolerance keeps rounding from breaking ties, which would reject where all scores are equal.
            crossing = largest > np.partition(largest[~crossed], -allowed - 1)[-allowed - 1] + tolerance
            if not crossing[0]:
                crossed |= crossing
                break
            index = int(np.abs(sums[:, 0]).argmax())
            first, second = pairs.pop(index)
            decided.append(Decided(first, second, rounds) if sums[index, 0] > 0 else Decided(second, first, rounds))
            sums = np.delete(sums, index, axis=0)
    return _decision(scores, rounds, decided, pairs, [], alpha)


def _check_scores(scores: Mapping[str, Sequence[Sequence[float]]], seeds_per_round: int) -> None:
    if len(scores) < 2:
        raise ConfigError(f"Adaptive seeds compare at least two methods, and there are {len(scores)}.")
    for name, rounds in scores.items():
        for batch in rounds:
            if len(batch) > seeds_per_round or not all(map(math.isfinite, batch)):
                raise ValueError(f"A round holds at most {seeds_per_round} finite scores; {name} has {list(batch)}")


@lru_cache(maxsize=64)
def _relabellings(round_index: int, ours: int, theirs: int) -> NDArray[np.float64]:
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
