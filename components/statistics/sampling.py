"""Estimates pass@k, majority-vote accuracy, length and truncation from several samples of each problem."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from components.types import CUT_OFF

Problem = Mapping[str, Any]
"""One line of an `evals/` file."""

_Z = 1.959963984540054  # The normal quantile of a 95% interval.


class Estimate(TypedDict):
    """A mean over problems and its 95% interval. The ends are None where one problem cannot give them."""

    value: float
    low: float | None
    high: float | None
    problems: int


def pass_at_k(samples: int, correct: int, k: int) -> float:
    """The chance that k of the samples, drawn without replacement, hold a correct one (Chen et al. 2021, eq. 1)."""
    if not (1 <= k <= samples and 0 <= correct <= samples):
        raise ValueError(f"pass@{k} is not defined for {correct} correct of {samples} samples")
    draws = math.comb(samples, k)
    return (draws - math.comb(samples - correct, k)) / draws


def majority_vote(answers: Sequence[str | None], correct: Sequence[bool]) -> float:
    """Whether the most frequent answer is correct. Tied answers share the credit; a missing answer has no vote."""
    votes: dict[str, list[bool]] = defaultdict(list)
    for answer, verdict in zip(answers, correct, strict=True):
        if answer is not None:
            votes[answer].append(verdict)
    most = max(map(len, votes.values()), default=0)
    leaders = [sum(verdicts) / most for verdicts in votes.values() if len(verdicts) == most]
    return sum(leaders) / len(leaders) if leaders else 0.0


def scored_samples(problem: Problem) -> list[Mapping[str, Any]]:
    return [sample for sample in problem["samples"] if sample.get("correct") is not None]


def counts(problem: Problem) -> tuple[int, int]:
    """How many of a problem's samples were scored, and how many of those are correct."""
    scored = scored_samples(problem)
    return len(scored), sum(bool(sample["correct"]) for sample in scored)


def curve_ks(samples: int) -> list[int]:
    """The powers of two below `samples`, and `samples` itself."""
    return sorted({2**power for power in range(samples.bit_length())} | {samples}) if samples else []


def summarise(problems: Iterable[Problem]) -> dict[str, Any]:
    """Sum up an evaluation. Every problem weighs the same.

    - `problems`, `samples`, `unscored`: counts. An unscored sample has no verdict, and is left out of accuracies.
    - `pass_at_1`, `majority`, `reward`, `length`, `truncated`: each an `Estimate`, or None where there is no data.
    - `pass_at_k`: an `Estimate` by k, over the problems that have at least k scored samples.
    - `categories`: all of the above by category; empty where no problem has one.
    """
    problems = list(problems)
    categories: dict[str, list[Problem]] = defaultdict(list)
    for problem in problems:
        if problem.get("category") is not None:
            categories[str(problem["category"])].append(problem)
    return _summary(problems) | {"categories": {name: _summary(categories[name]) for name in sorted(categories)}}


def _summary(problems: Sequence[Problem]) -> dict[str, Any]:
    tallies = [counts(problem) for problem in problems]
    curve = {
        k: share_estimate([pass_at_k(scored, correct, k) for scored, correct in tallies if scored >= k])
        for k in curve_ks(max((scored for scored, _ in tallies), default=0))
    }
    samples = [problem["samples"] for problem in problems]
    cut_off = ([sample.get("stop_reason") in CUT_OFF for sample in group] for group in samples)
    return {
        "problems": len(problems),
        "samples": sum(map(len, samples)),
        "unscored": sum(map(len, samples)) - sum(scored for scored, _ in tallies),
        "pass_at_1": curve.get(1),
        "pass_at_k": curve,
        "majority": _majority(problems),
        "reward": mean_estimate(_means([sample.get("reward") for sample in group] for group in samples)),
        "length": mean_estimate(_means([sample.get("tokens") for sample in group] for group in samples), floor=0.0),
        "truncated": share_estimate(_means(cut_off)),
    }


def _majority(problems: Sequence[Problem]) -> Estimate | None:
    ballots = [
        ([sample.get("final_answer") for sample in scored], [bool(sample["correct"]) for sample in scored])
        for scored in map(scored_samples, problems)
        if scored
    ]
    if all(answer is None for answers, _ in ballots for answer in answers):
        return None  # Such as code, which is tested but gives no answer to vote on.
    return share_estimate([majority_vote(answers, correct) for answers, correct in ballots])


def _means(groups: Iterable[Sequence[float | None]]) -> list[float]:
    present = ([value for value in group if value is not None] for group in groups)
    return [sum(values) / len(values) for values in present if values]


def mean_estimate(values: Sequence[float], floor: float = -math.inf) -> Estimate | None:
    """The mean with Student's t interval."""
    if not values:
        return None
    mean = float(np.mean(values))
    if len(values) == 1:
        return Estimate(value=mean, low=None, high=None, problems=1)
    margin = _t_margin(values)
    return Estimate(value=mean, low=max(floor, mean - margin), high=mean + margin, problems=len(values))


def share_estimate(values: Sequence[float]) -> Estimate | None:
    """The mean of values from 0 to 1, with Wilson's interval, which stays valid at 0 and 1.

    Means of several samples vary less than coin flips do. They count as the number of flips that would give
    their t interval, and never as fewer than there are problems.
    """
    if not values:
        return None
    share, flips = float(np.mean(values)), float(len(values))
    if max(values) > min(values):
        flips = max(flips, share * (1 - share) * (_Z / _t_margin(values)) ** 2)
    shrink = 1 + _Z**2 / flips
    centre = (share + _Z**2 / (2 * flips)) / shrink
    margin = _Z * math.sqrt(share * (1 - share) / flips + _Z**2 / (4 * flips**2)) / shrink
    low, high = max(0.0, min(share, centre - margin)), min(1.0, max(share, centre + margin))
    return Estimate(value=share, low=low, high=high, problems=len(values))


def _t_margin(values: Sequence[float]) -> float:
    from scipy.special import stdtrit  # Loaded late, so that importing this module stays cheap.

    return float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(len(values)))
