"""The metrics of a step: what its episodes and its optimiser steps say about how training is going."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev

import numpy as np

from components.advantages.base import Advantages
from components.filters.base import Batch
from components.models.moe.balance import balance_metrics
from components.types import CUT_OFF, POLICY, Author, AuxiliaryBatch, Episode, Failure, Group, Source, StopReason
from orchestrator.trainer.losses import LossSums, metric_prefix

Metrics = dict[str, float | None]
_LIMITS = (StopReason.TURNS, StopReason.CONTEXT, StopReason.OBSERVATION, StopReason.TIME, StopReason.CRASHED)


@dataclass(frozen=True)
class PartResult:
    """The result for those samples of an optimiser step that share a loss."""

    sums: LossSums
    tokens: int
    """How many sampled tokens they have, including those of skipped samples."""


@dataclass(frozen=True)
class UpdateResult:
    """The result of one optimiser step."""

    parts: Sequence[PartResult]
    norms: Mapping[str, float]
    """The norm of each optimiser's gradient, before clipping."""
    episodes: int
    """How many episodes the main algorithm was given."""
    model: str = POLICY


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are not None."""
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def rollout_metrics(
    batch: Batch, advantages: Advantages, probe_tokens: int, has_filters: bool, trains_policy: bool
) -> Metrics:
    """The metrics of all episodes that were sampled, including those that filters removed."""
    everything = [episode for group in batch.sampled for episode in group.episodes]
    episodes = [episode for episode in everything if episode.source != Source.GIVEN]
    scores = [episode.score for episode in episodes]
    rewards = [score.reward for score in scores if score.reward is not None]
    parts = sorted({name for score in scores for name in score.parts})
    replaced = set(map(id, batch.replaced))
    generated = batch.discarded_tokens + probe_tokens + sum(episode.generated for episode in episodes)
    useful_share = _useful_tokens(batch, advantages) / generated if generated else None
    optional = {
        "reward/unshaped": mean(each.raw_reward for each in scores)
        if any(each.unshaped is not None for each in scores)
        else None,
        "watch/mean": mean(score.watched for score in scores),
    }
    return {
        **{f"reward/{name}": mean(score.parts.get(name) for score in scores) for name in parts},
        **{name: value for name, value in optional.items() if value is not None},
        "reward/mean": mean(rewards),
        "reward/std": pstdev(rewards) if rewards else None,
        "train/accuracy": mean(episode.score.correct for episode in episodes if not episode.aided),
        "train/no_signal": mean(len(set(group.rewards)) < 2 for group in batch.sampled if id(group) not in replaced),
        "length/mean": mean(episode.length for episode in episodes),
        "length/max": max((episode.length for episode in episodes), default=None),
        "length/truncated": mean(episode.stop_reason in CUT_OFF for episode in episodes),
        "policy/entropy": _token_mean(-episode.of_sampled(episode.logprobs) for episode in episodes),
        "score/unscored": len(scores) - len(rewards),
        "score/errors": sum(score.failure == Failure.ERROR for score in scores),
        "score/timeouts": sum(score.failure == Failure.TIMEOUT for score in scores),
        "tokens/generated": generated,
        **({"tokens/useful_share": useful_share} if trains_policy else {}),
        **_guidance_metrics(everything),
        **{f"env/{name}": value for name, value in mean_facts(map(dialogue_facts, episodes)).items()},
        **auxiliary_metrics(batch.auxiliary),
        **batch.metrics,
        **(_filter_metrics(batch) if has_filters and batch.rounds else {}),
    }


def dialogue_facts(episode: Episode) -> dict[str, float]:
    """The counts and the stop reason of an episode in an environment, with the environment's own metrics."""
    if not episode.outcome:
        return {}
    exchanges = episode.exchanges
    return {
        "turns": len(exchanges),
        "invalid": sum(not exchange.valid for exchange in exchanges),
        "calls": sum(exchange.calls for exchange in exchanges),
        "failed_calls": sum(exchange.failed_calls for exchange in exchanges),
        "observed_tokens": episode.authors.count(Author.ENVIRONMENT),
        **{f"stop_{reason}": int(episode.stop_reason == reason) for reason in _LIMITS},
        **episode.outcome.parts,
    }


def mean_facts(facts: Iterable[Mapping[str, float]]) -> Metrics:
    rows = list(facts)
    return {name: mean(row.get(name) for row in rows) for name in sorted({name for row in rows for name in row})}


def _useful_tokens(batch: Batch, advantages: Advantages) -> int:
    """The generated tokens that are trained with an advantage other than 0, each counted once."""
    trained = zip((episode for group in batch.kept for episode in group.scored), advantages, strict=True)
    counts = {
        episode.seed: int(np.count_nonzero(own[episode.inherited :]))
        for episode, own in trained
        if episode.generated and not episode.masked
    }
    return sum(counts.values())


def _guidance_metrics(episodes: Sequence[Episode]) -> Metrics:
    given = sum(episode.source == Source.GIVEN for episode in episodes)
    hinted = [episode.score.correct for episode in episodes if episode.aided and episode.source != Source.GIVEN]
    metrics: Metrics = {"guidance/hinted": len(hinted), "guidance/hinted_accuracy": mean(hinted)} if hinted else {}
    return metrics | ({"train/demonstrations": given} if given else {})


def _filter_metrics(batch: Batch) -> Metrics:
    trained = [episode for group in batch.kept for episode in group.scored if not episode.masked]
    return {"filter/rounds": len(batch.rounds), "filter/groups": len(batch.kept), "filter/episodes": len(trained)}


def staleness_metrics(groups: Sequence[Group], step: int) -> Metrics:
    """By how many steps each token's sampler was behind the policy that this step starts from."""
    episodes = (episode for group in groups for episode in group.episodes if episode.source != Source.GIVEN)
    lags = [step - 1 - episode.of_sampled(episode.versions) for episode in episodes if episode.length]
    return {"staleness/mean": _token_mean(lags), "staleness/max": max((int(each.max()) for each in lags), default=None)}


def update_metrics(results: Sequence[UpdateResult]) -> dict[str, float]:
    """The policy's metrics, and under `models/NAME/` those of each other model that was trained."""
    metrics = _policy_metrics([result for result in results if result.model == POLICY])
    for model in dict.fromkeys(result.model for result in results if result.model != POLICY):
        own = [result for result in results if result.model == model]
        found = _loss_metrics([part for result in own for part in result.parts], len(own))
        found["optim/grad_norm"] = fmean(math.hypot(*result.norms.values()) for result in own)
        found["optim/skipped"] = sum(not math.isfinite(sum(result.norms.values())) for result in own)
        metrics |= {metric_prefix(model) + name: value for name, value in found.items()}
    return metrics


def auxiliary_metrics(auxiliary: Sequence[AuxiliaryBatch]) -> Metrics:
    """The mean reward of what each role has sampled beside the batch."""
    rewards: dict[str, list[float | None]] = {}
    for episode in (episode for each in auxiliary for group in each.groups for episode in group.episodes):
        if episode.role and episode.source != Source.GIVEN:
            rewards.setdefault(f"role/{episode.role}/reward", []).append(episode.score.reward)
    return {name: mean(own) for name, own in rewards.items()}


def _policy_metrics(results: Sequence[UpdateResult]) -> dict[str, float]:
    if not results:
        return {"tokens/trained": 0}
    metrics = _loss_metrics([part for result in results for part in result.parts], len(results))
    metrics["optim/grad_norm"] = fmean(result.norms[POLICY] for result in results)
    metrics["optim/skipped"] = sum(not math.isfinite(sum(result.norms.values())) for result in results)
    of_critic = [[norm for name, norm in result.norms.items() if name != POLICY] for result in results]
    if any(of_critic):
        metrics["critic/grad_norm"] = fmean(math.hypot(*norms) for norms in of_critic)
    return metrics


def held_out_metrics(part: PartResult) -> dict[str, float]:
    """The loss metrics of held-out data, named without their prefix `eval/` or `test/`."""
    metrics = _loss_metrics([part], 1)
    own = {name: value for name, value in metrics.items() if not name.startswith(("optim/", "tokens/", "critic/"))}
    return {"loss": metrics["optim/loss"]} | {name.replace("/", "_"): value for name, value in own.items()}


def _loss_metrics(parts: Sequence[PartResult], updates: int) -> dict[str, float]:
    """A term's metric is its mean over the tokens of the parts that report it, skipped ones included."""
    sums, tokens = sum((part.sums for part in parts), LossSums()), Counter[str]()
    for part in parts:
        tokens.update(dict.fromkeys(part.sums.metrics, part.tokens))
    metrics = {name: total / tokens[name] for name, total in sums.metrics.items()}
    metrics |= {name: total / updates for name, total in sums.weighted.items()}
    for name in sums.weighted:
        share_name = f"{name.partition('/')[0]}/share"
        if name != share_name and (share := metrics.get(share_name)) is not None:
            total = metrics.pop(name)
            if share:
                metrics[name] = total / share
    if np.any(sums.expert_use):
        metrics |= balance_metrics(np.asarray(sums.expert_use))
    if sums.compared_tokens:
        metrics["policy/gap"] = sums.gap / sums.compared_tokens
    return metrics | {"optim/loss": sums.loss / updates, "tokens/trained": sums.trained_tokens}


def cost_metrics(metrics: Metrics, times: Mapping[str, float]) -> Metrics:
    return {**times, "tokens/per_second": (metrics["tokens/generated"] or 0) / times["time/step"]}


def _token_mean(arrays: Iterable[np.ndarray]) -> float | None:
    total, count = 0.0, 0
    for array in arrays:
        total, count = total + float(array.sum(dtype=np.float64)), count + len(array)
    return total / count if count else None
