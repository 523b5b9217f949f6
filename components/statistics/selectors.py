"""Estimates the accuracy of best-of-n and weighted voting, and the calibration of stated confidences."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from components.statistics.sampling import Problem, curve_ks, mean_estimate, scored_samples, share_estimate
from components.utils.curves import logistic

_BINS = 10


class Bin(NamedTuple):
    confidence: float
    accuracy: float
    samples: int


def best_of_n(scores: Sequence[float], correct: Sequence[bool], n: int) -> float:
    """The chance that the top-scored of n samples, drawn without replacement, is correct. Ties are broken at random."""
    chance, below = 0.0, 0
    for _, tied in itertools.groupby(sorted(zip(scores, correct, strict=True)), key=lambda pair: pair[0]):
        verdicts = [verdict for _, verdict in tied]
        draws = math.comb(below + len(verdicts), n) - math.comb(below, n)
        chance += fmean(verdicts) * (draws / math.comb(len(scores), n))
        below += len(verdicts)
    return chance


def best_of_n_kl(n: int) -> float:
    """Returns an upper bound on the KL divergence of best-of-n from the policy that it samples, in nats."""
    return math.log(n) - (n - 1) / n


def weighted_vote(answers: Sequence[str | None], weights: Sequence[float], correct: Sequence[bool]) -> float:
    """Whether the answer with the most weight is correct. Tied answers share the credit."""
    ballots: dict[str, list[tuple[float, bool]]] = defaultdict(list)
    for answer, weight, verdict in zip(answers, weights, correct, strict=True):
        if answer is not None:
            ballots[answer].append((weight, verdict))
    totals = [(math.fsum(w for w, _ in own), fmean(verdict for _, verdict in own)) for own in ballots.values()]
    most = max((total for total, _ in totals), default=0)
    return fmean([right for total, right in totals if math.isclose(total, most)] or [0])


def reliability(confidences: Sequence[float], correct: Sequence[bool]) -> list[Bin]:
    """Returns the non-empty ones of ten equal confidence bins. Each is closed on the left, and 1 is in the last."""
    bins: dict[int, list[tuple[float, bool]]] = defaultdict(list)
    for confidence, verdict in zip(confidences, correct, strict=True):
        bins[min(math.floor(round(confidence * _BINS, 9)), _BINS - 1)].append((confidence, verdict))
    return [Bin(fmean(q for q, _ in own), fmean(c for _, c in own), len(own)) for _, own in sorted(bins.items())]


def calibration(problems: Sequence[Problem]) -> dict[str, Any] | None:
    """Returns `stated` (the share of samples with a confidence), `ece`, `brier` and `bins`, or None if no sample has
    one.
    """
    scored = [scored_samples(problem) for problem in problems]
    stated = [[each for each in own if each.get("confidence") is not None] for own in scored]
    if not (flat := [sample for own in stated for sample in own]):
        return None
    bins = reliability([each["confidence"] for each in flat], [each["correct"] for each in flat])
    errors = [fmean((each["confidence"] - each["correct"]) ** 2 for each in own) for own in stated if own]
    return {
        "stated": len(flat) / sum(map(len, scored)),
        "ece": sum(each.samples * abs(each.confidence - each.accuracy) for each in bins) / len(flat),
        "brier": mean_estimate(errors, floor=0.0),
        "bins": bins,
    }


def selection(problems: Sequence[Problem]) -> dict[str, Any] | None:
    """Returns `best_of_n` for each n, `weighted_vote`, and `by`: the stated confidence, or else the reward.

    It returns None with one sample per problem, and if the reward equals correctness, which would only repeat pass@k.
    """
    scored = [own for own in map(scored_samples, problems) if own]
    flat = [sample for own in scored for sample in own]
    by = "confidence" if any(sample.get("confidence") is not None for sample in flat) else "reward"
    known = [sample for sample in flat if sample.get(by) is not None]
    if len(flat) == len(scored) or (by == "reward" and all(each["reward"] == each["correct"] for each in known)):
        return None
    is_share = all(0 <= sample[by] <= 1 for sample in known)

    def score(sample: Mapping[str, Any]) -> float:
        return -math.inf if sample.get(by) is None else float(sample[by])

    rows = [([score(each) for each in own], [bool(each["correct"]) for each in own]) for own in scored]
    votes = [
        weighted_vote(
            [each.get("final_answer") for each in own],
            [max(value, 0.0) if is_share else logistic(value) for value in scores],
            correct,
        )
        for own, (scores, correct) in zip(scored, rows, strict=True)
    ]
    return {
        "by": by,
        "best_of_n": {
            n: share_estimate([best_of_n(scores, correct, n) for scores, correct in rows if len(scores) >= n])
            for n in curve_ks(max(map(len, scored)))
        },
        "weighted_vote": share_estimate(votes) if any(each.get("final_answer") for each in flat) else None,
    }
