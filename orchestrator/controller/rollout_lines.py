"""A step's lines of `rollouts.jsonl`."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from components.advantages.base import Advantages
from components.filters.base import Batch
from components.models.chat.prompts import PromptFormat
from components.types import Episode, Group, Source
from orchestrator.config.settings import Log
from orchestrator.controller.conversation import conversation
from orchestrator.runs.files import json_lines


def rollout_lines(
    step: int, batch: Batch, advantages: Advantages, log: Log, text_of: Callable[[str], PromptFormat]
) -> str:
    """`advantages` are those of the batch's kept groups. What other roles have sampled follows, with the same limit."""
    kept = (episode for group in batch.kept for episode in group.scored)
    by_seed = {episode.seed: each for episode, each in zip(kept, advantages, strict=True) if not episode.masked}
    auxiliary = [group for each in batch.auxiliary for group in each.groups]
    of_roles = [own for own in auxiliary if any(each.role and each.source != Source.GIVEN for each in own.episodes)]
    lines = []
    groups = [*_whole_groups(batch.sampled, log.rollouts), *_whole_groups(of_roles, log.rollouts)]
    for number, group in enumerate(groups):
        for episode in group.episodes:
            advantage = by_seed.get(episode.seed) if episode.length else None
            line = {"step": step, "group": number, **_about(episode, advantage), **conversation(episode)}
            lines.append(line | _tokens(episode, advantage, text_of(episode.model)) if log.tokens else line)
    return json_lines(lines)


def _whole_groups(groups: Sequence[Group], most: int | None) -> Iterator[Group]:
    """As many as reach that number of episodes."""
    before = itertools.accumulate((len(group.episodes) for group in groups), initial=0)
    return (group for group, count in zip(groups, before, strict=False) if most is None or count < most)


def _about(episode: Episode, advantage: np.ndarray | None) -> dict[str, Any]:
    score, task = episode.score, episode.task
    always = {
        "task_id": task.id,
        "prompt": task.prompt_text,
        "response": episode.response,
        "answer": task.answer,
        "reward": score.reward,
        "advantage": None if advantage is None else round(float(np.mean(advantage)), 4),
        "correct": score.correct,
        "stop_reason": episode.stop_reason,
    }
    aid = "demonstration" if episode.source == Source.GIVEN else "hint"
    optional = {
        "parts": dict(score.parts),
        "role": episode.role,
        "error": score.detail,
        "aid": episode.aided and aid,
        "notes": dict(score.notes),
    }
    return always | {name: value for name, value in optional.items() if value}


def _tokens(episode: Episode, advantage: np.ndarray | None, text: PromptFormat) -> dict[str, Any]:
    """Of the policy's own tokens. Their advantages are left out where all are equal."""
    sampled = episode.of_sampled(episode.token_ids).tolist()
    found: dict[str, Any] = {"tokens": tuple(_spelling(text, token) for token in sampled)}
    if episode.source != Source.GIVEN:
        found["logprobs"] = _rounded(episode.of_sampled(episode.logprobs))
    if advantage is not None and np.ptp(advantage):
        found["advantages"] = _rounded(advantage)
    if len(episode.turns) > 1:
        found["turn_lengths"] = [turn.end - turn.start for turn in episode.turns]
    return found


def _rounded(values: np.ndarray) -> tuple[float, ...]:
    """A tuple of finite numbers, which `json_lines` does not go through."""
    return tuple(np.nan_to_num(np.asarray(values, float).round(2)).tolist())


@functools.lru_cache(maxsize=1 << 18)
def _spelling(text: PromptFormat, token: int) -> str:
    """It is decoded behind another token, since some tokenizers drop a space at the start."""
    first = text.tokens("a")
    return str(text.tokenizer.decode([*first, token]).removeprefix(text.tokenizer.decode(first)))
