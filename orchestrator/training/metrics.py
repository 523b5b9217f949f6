"""What a batch of episodes says about how training is going."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, pstdev

from components.advantages.base import Advantages
from components.filters.base import Batch
from components.types import CUT_OFF, Author, Episode, Failure, Group, Source, StopReason

Metrics = dict[str, float | None]
_LIMITS = (StopReason.TURNS, StopReason.CONTEXT, StopReason.OBSERVATION, StopReason.TIME, StopReason.CRASHED)


def mean(values: Iterable[float | None]) -> float | None:
    """Of the values that there are."""
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def batch_metrics(batch: Batch, advantages: Advantages) -> Metrics:
    """Of all that was sampled, whatever the filters kept."""
    everything = [episode for group in batch.sampled for episode in group.episodes]
    episodes = [episode for episode in everything if episode.source != Source.GIVEN]
    scores = [episode.score for episode in episodes]
    rewards = [score.reward for score in scores if score.reward is not None]
    parts = sorted({name for score in scores for name in score.parts})
    replaced = set(map(id, batch.replaced))
    generated = batch.discarded_tokens + sum(episode.generated for episode in episodes)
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
        "policy/entropy": mean(-episode.logprobs[position] for episode in episodes for position in episode.sampled),
        "score/unscored": len(scores) - len(rewards),
        "score/errors": sum(score.failure == Failure.ERROR for score in scores),
        "score/timeouts": sum(score.failure == Failure.TIMEOUT for score in scores),
        "tokens/generated": generated,
        "tokens/useful_share": _useful_tokens(batch, advantages) / generated if generated else None,
        **_guidance_metrics(everything),
        **{f"env/{name}": value for name, value in mean_facts(map(dialogue_facts, episodes)).items()},
        **batch.metrics,
    }


def dialogue_facts(episode: Episode) -> dict[str, float]:
    """Of an episode in an environment: its counts, why it stopped, and the environment's own metrics."""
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
        episode.seed: int((own[episode.inherited :] != 0).sum())
        for episode, own in trained
        if episode.generated and not episode.masked
    }
    return sum(counts.values())


def _guidance_metrics(episodes: Sequence[Episode]) -> Metrics:
    given = sum(episode.source == Source.GIVEN for episode in episodes)
    hinted = [episode.score.correct for episode in episodes if episode.aided and episode.source != Source.GIVEN]
    metrics: Metrics = {"guidance/hinted": len(hinted), "guidance/hinted_accuracy": mean(hinted)} if hinted else {}
    return metrics | ({"train/demonstrations": given} if given else {})


def filter_metrics(batch: Batch) -> Metrics:
    trained = [episode for group in batch.kept for episode in group.scored if not episode.masked]
    return {"filter/rounds": len(batch.rounds), "filter/groups": len(batch.kept), "filter/episodes": len(trained)}


def staleness_metrics(groups: Sequence[Group], step: int) -> Metrics:
    """By how many steps each token's sampler was behind the policy that this step starts from."""
    episodes = (episode for group in groups for episode in group.episodes if episode.source != Source.GIVEN)
    lags = [step - 1 - episode.versions[position] for episode in episodes for position in episode.sampled]
    return {"staleness/mean": mean(lags), "staleness/max": max(lags, default=None)}


def cost_metrics(metrics: Metrics, previous: Metrics, times: Mapping[str, float]) -> Metrics:
    tokens = metrics["tokens/generated"] or 0
    return {
        **times,
        "tokens/total": (previous["tokens/total"] or 0) + tokens,
        "tokens/per_second": tokens / times["time/step"],
    }
