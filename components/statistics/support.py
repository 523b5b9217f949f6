"""Measures whether training solved new problems or only made known solutions more likely."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from components.statistics.sampling import Estimate, curve_ks, mean_estimate, pass_at_k

Verdicts = Mapping[str, Sequence[bool]]
"""For each problem, whether each of its scored samples is correct."""


@dataclass(frozen=True)
class Support:
    """Counts problems by whether they were solved at least once before and after training (Wu et al. 2025).

    The paper defines the counts over correct completions.
    """

    kept: float
    gained: float
    lost: float
    unsolved: float

    @property
    def retention(self) -> float | None:
        return _ratio(self.kept, self.kept + self.lost)

    @property
    def discovery(self) -> float | None:
        return _ratio(self.gained, self.kept + self.gained)

    @property
    def score(self) -> float | None:
        """The harmonic mean of retention and discovery."""
        if self.retention is None or self.discovery is None:
            return None
        return _ratio(2 * self.retention * self.discovery, self.retention + self.discovery)

    @property
    def net_change(self) -> float | None:
        return _ratio(self.gained - self.lost, self.kept + self.gained + self.lost)


@dataclass(frozen=True)
class Change:
    """pass@k before and after training, on the same problems."""

    k: int
    before: float
    after: float
    gain: Estimate
    """The mean paired difference, with its interval over problems."""


def support_dynamics(before: Verdicts, after: Verdicts) -> Support:
    """Counts the problems that were kept, gained and lost, using equally many samples before and after."""
    outcomes = []
    for problem in before.keys() & after.keys():
        if budget := min(len(before[problem]), len(after[problem])):
            outcomes.append((any(before[problem][:budget]), any(after[problem][:budget])))
    return Support(
        kept=outcomes.count((True, True)),
        gained=outcomes.count((False, True)),
        lost=outcomes.count((True, False)),
        unsolved=outcomes.count((False, False)),
    )


def pass_at_k_changes(runs: Sequence[tuple[Verdicts, Verdicts]]) -> list[Change]:
    """Returns the change at each k. `runs` holds each seed's verdicts before and after, and seeds are averaged."""
    tallies: dict[str, list[list[tuple[int, int]]]] = defaultdict(list)
    for before, after in runs:
        for problem in sorted(before.keys() & after.keys()):
            tallies[problem].append([(len(side[problem]), sum(side[problem])) for side in (before, after)])
    budget = max((min(old[0], new[0]) for seeds in tallies.values() for old, new in seeds), default=0)
    changes = []
    for k in curve_ks(budget):
        by_problem = (
            [(pass_at_k(*old, k), pass_at_k(*new, k)) for old, new in seeds if min(old[0], new[0]) >= k]
            for seeds in tallies.values()
        )
        old_rates, new_rates = np.array([np.mean(seeds, axis=0) for seeds in by_problem if seeds]).T
        if gain := mean_estimate((new_rates - old_rates).tolist()):
            changes.append(Change(k, float(old_rates.mean()), float(new_rates.mean()), gain))
    return changes


def crossing(changes: Sequence[Change]) -> tuple[Change, Change] | None:
    """Returns the first two values of k between which the gain changes its sign."""
    unequal = [change for change in changes if abs(change.gain["value"]) > 1e-12]
    return next(((a, b) for a, b in itertools.pairwise(unequal) if a.gain["value"] * b.gain["value"] < 0), None)


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
