"""Tests the variants against each other, and states the verdict in plain words."""

from dataclasses import dataclass, field

import numpy as np

from components.statistics.aggregates import mean
from components.statistics.power import MAX_SEEDS, POWER, detectable_difference, seeds_needed
from components.statistics.verdict import Pair, judge, possible_failures
from orchestrator.console import counted
from orchestrator.reports.comparison import Comparison
from orchestrator.reports.fairness import why_unranked
from orchestrator.reports.formatting import listed, number, p_value, quoted
from orchestrator.reports.runs import Study
from orchestrator.runs.folder import Status


@dataclass(frozen=True)
class Conclusion:
    headline: str
    explanation: str
    winner: str | None = None
    test: str | None = None
    pairs: list[Pair] = field(default_factory=list)
    detectable: float | None = None
    """If no difference was found, the smallest one between the leader and its rival that was detectable."""
    seeds_needed: int | None = None


def conclude(comparison: Comparison) -> Conclusion:
    variants = comparison.variants
    adaptive = [run.study for run in comparison.compared if run.study and "adastop" in run.study.record]
    if reason := why_unranked(comparison):
        return Conclusion("No verdict: these runs cannot be ranked.", reason)
    if adaptive:
        return _adaptive(comparison, adaptive[0])
    if any(run.status != Status.FINISHED for run in comparison.compared):
        return Conclusion("No verdict: no run has finished.", "The scores are the latest that each run recorded.")
    if len(variants) == 1:
        return _single_variant(comparison)
    sign = -1 if comparison.options.lower_is_better else 1
    gains = {variant.label: (sign * variant.seed_scores).tolist() for variant in variants}
    verdict = judge(gains, comparison.options.alpha)
    lone = [variant.label for variant in variants if len(variant.seed_scores) < 2]
    if lone:
        return Conclusion(
            "No verdict: one seed cannot tell a method from luck.",
            f"{quoted(variants[0].label)} scores best, but there is no second seed of {listed(map(quoted, lone))}. "
            "Run 5 or more of each, as with -m seed=0,1,2,3,4.",
            pairs=verdict.pairs,
        )
    leader_pairs = [pair for pair in verdict.pairs if pair.ahead == verdict.pairs[0].ahead]
    if verdict.winner is None:
        return _undecided(comparison, verdict.pairs, leader_pairs)
    closest = max(leader_pairs, key=lambda pair: pair.adjusted_p)
    others = f"It beats each of the {len(leader_pairs)} others. " if len(leader_pairs) > 1 else ""
    lead = _lead(comparison, closest, len(verdict.pairs))
    explanation = f"{others}{lead} {possible_failures(gains, verdict.winner, comparison.options.alpha)}"
    headline = f"{quoted(verdict.winner)} wins on these seeds."
    return Conclusion(headline, explanation, verdict.winner, closest.test, verdict.pairs)


def _single_variant(comparison: Comparison) -> Conclusion:
    [variant] = comparison.variants
    seeds = max(map(len, variant.scores))
    score = f"{quoted(variant.label)} scores {number(mean(variant.scores))} on {comparison.metric}"
    if all(run.record.get("phase") == "final" for run in variant.runs):
        return Conclusion(f"{score}.", f"It is the study's best trial, trained again on {counted(seeds, 'seed')}.")
    basis = "from one seed" if seeds == 1 else f"as the mean of {seeds} seeds"
    return Conclusion(f"{score}.", f"That is {basis}. There is no other variant to compare it with, so no verdict.")


def _adaptive(comparison: Comparison, study: Study) -> Conclusion:
    why = (
        "Seeds were added until the result looked clear, which a test for a fixed number of seeds would not allow for."
    )
    if not study.is_given or any(run.study is not study for run in comparison.compared):
        return Conclusion(
            f"No verdict: runs come from the adaptive study {study.name}.",
            f"{why} Compare that study whole and alone to get its own verdict.",
        )
    decision = study.record["adastop"]
    objectives = study.record.get("objectives") or []
    metrics = listed(objective["metric"] for objective in objectives) or "its objective"
    explanation = f"This is the study's own sequential verdict, on {metrics}. {why}"
    if decision["winner"]:
        sign = -1 if objectives and objectives[0]["direction"] == "minimize" else 1
        gains = {name: [sign * x for scores in rounds for x in scores] for name, rounds in decision["scores"].items()}
        explanation += f" {possible_failures(gains, decision['winner'], comparison.options.alpha)}"
    return Conclusion(decision["summary"], explanation, decision["winner"], "AdaStop")


def _undecided(comparison: Comparison, pairs: list[Pair], leader_pairs: list[Pair]) -> Conclusion:
    rival = next(pair for pair in leader_pairs if not pair.differs)
    scores = {variant.label: variant.seed_scores for variant in comparison.variants}
    ours, theirs = scores[rival.ahead], scores[rival.behind]
    level = comparison.options.alpha / len(pairs)  # Holm's strictest threshold.
    is_flat = max(np.ptp(ours), np.ptp(theirs)) <= 1e-12 * max(np.abs(ours).max(), np.abs(theirs).max())
    if is_flat:
        ours, theirs = np.full_like(ours, ours[0]), np.full_like(theirs, theirs[0])
    detectable = detectable_difference(ours, theirs, level)
    needed = seeds_needed(ours, theirs, level) if rival.difference else None
    # Having seen these seeds fail, the answer is more of them, whatever the approximation says.
    needed = needed and max(needed, min(len(ours), len(theirs)) + 1)

    sentences = [_lead(comparison, rival, len(pairs))]
    if is_flat and not rival.difference:
        sentences.append("Every seed has that same score, so this metric cannot tell them apart.")
    elif is_flat:
        sentences.append("Neither score varies with the seed, so there is no spread to judge the gap by.")
    if detectable is not None:
        sentences.append(f"These seeds had an {POWER:.0%} chance to detect a true difference of {number(detectable)}.")
    if rival.difference:
        seeds = f"about {needed}" if needed else f"more than {MAX_SEEDS:,}"
        sentences.append(f"To confirm a lead of {number(rival.difference)} would take {seeds} seeds of each.")
    if beaten := [pair.behind for pair in leader_pairs if pair.differs]:
        sentences.append(f"The leader does beat {listed(map(quoted, beaten))}.")
    if len(pairs) > 1 and not any(pair.differs for pair in pairs):
        headline = f"No difference detected among the {len(scores)} variants."
    else:
        headline = f"No difference detected between {quoted(rival.ahead)} and {quoted(rival.behind)}."
    return Conclusion(headline, " ".join(sentences), None, rival.test, pairs, detectable, needed)


def _lead(comparison: Comparison, pair: Pair, pairs: int) -> str:
    seeds = {variant.label: len(variant.seed_scores) for variant in comparison.variants}
    ours, theirs = seeds[pair.ahead], seeds[pair.behind]
    sizes = f"{ours} seeds each" if ours == theirs else f"{ours} and {theirs} seeds"
    ahead, behind = quoted(pair.ahead), quoted(pair.behind)
    p = p_value(pair.adjusted_p)
    correction = f" after Holm's correction for {pairs:,} pairs" if pairs > 1 else ""
    gap = f"leads {behind} by {number(pair.difference)}" if pair.difference else f"ties with {behind}"
    evidence = f"{pair.test}, {sizes}, p {p if p.startswith('<') else f'= {p}'}{correction}"
    return f"On {comparison.metric}, {ahead} {gap} ({evidence})."
