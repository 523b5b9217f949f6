"""ArCHer (Zhou et al. 2024): a critic learns the value of turns off-policy, from a replay buffer."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from components.advantages.base import turn_rewards
from components.losses.values import FRESH, NEXT_STATE, TAKEN, TURN_FACTS
from components.rollouts.base import Rollouts, RolloutStrategy, StepPlan
from components.types import Author, AuxiliaryBatch, Episode, Group, ImageSource, Score, Task, TokenArray
from components.types.needs import Need
from components.utils.bounds import Count, PositiveInt

_CRITIC = "critic"


class Transition(NamedTuple):
    state: TokenArray
    action: TokenArray
    reward: float
    next_state: TokenArray | None
    images: Sequence[tuple[str, str | bytes]]

    @property
    def task(self) -> Task:
        return Task("", "a replayed turn", images=tuple(ImageSource(*image) for image in self.images))


class Archer(RolloutStrategy):
    """Each step adds its turns to a buffer. `models.critic` takes `critic_updates` steps on `turns` of them each.

    The policy then takes `policy_updates` steps on fresh actions at replayed states, with A = min Q - min V.
    """

    roles = trained_roles = (_CRITIC,)
    trains_on_groups, writes_prompts = False, True

    def __init__(
        self,
        critic_updates: PositiveInt = 8,
        policy_updates: Count = 3,
        turns: PositiveInt = 16,
        action_tokens: PositiveInt = 64,
        capacity: PositiveInt = 100_000,
    ) -> None:
        self.critic_updates, self.policy_updates, self.turns = critic_updates, policy_updates, turns
        self.action_tokens, self.capacity = action_tokens, capacity
        self._buffer: list[Transition] = []

    def roll_out(self, plan: StepPlan) -> Rollouts:
        groups = plan.sampler.sample(plan.requests(plan.prompts))
        self._buffer += [each for group in groups for episode in group.scored for each in transitions(episode)]
        del self._buffer[: -self.capacity]
        if not self._buffer:
            return Rollouts([], replaced=groups)
        count = (self.critic_updates + self.policy_updates) * self.turns
        replayed = random.Random(plan.seeds(1)[0]).choices(self._buffer, k=count)
        fresh, end = self._fresh_actions(replayed, plan), plan.sampler.text.end_token
        split = self.critic_updates * self.turns
        of_critic = [_critic_group(*pair, end) for pair in zip(replayed[:split], fresh, strict=False)]
        read = [
            _as_read(turn, _action_of(each), end) for turn, each in zip(replayed[split:], fresh[split:], strict=True)
        ]
        heads = plan.sampler.role(_CRITIC).outputs(read, Need.VALUES)
        advantages = [float(each[-1, :2].min() - each[0, 2:].min()) for each in heads]
        of_policy = [Group(each.task, [replace(each, score=Score(0.0))]) for each in fresh[split:]]
        auxiliary = [
            AuxiliaryBatch(of_critic[at : at + self.turns], model=_CRITIC) for at in range(0, split, self.turns)
        ]
        auxiliary += [
            AuxiliaryBatch(of_policy[at : at + self.turns], advantages=advantages[at : at + self.turns])
            for at in range(0, count - split, self.turns)
        ]
        return Rollouts([], replaced=groups, auxiliary=auxiliary)

    def step_metrics(self) -> Mapping[str, float]:
        return {"replay/turns": len(self._buffer)}

    def state_dict(self) -> dict[str, Any]:
        return {"buffer": [tuple(each) for each in self._buffer]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._buffer = [Transition(*each) for each in state["buffer"]]

    def _fresh_actions(self, replayed: Sequence[Transition], plan: StepPlan) -> list[Episode]:
        episodes = [Episode(each.task, seed) for each, seed in zip(replayed, plan.seeds(len(replayed)), strict=True)]
        for episode, each in zip(episodes, replayed, strict=True):
            episode.append(each.state, Author.PROMPT)
        sampler = plan.sampler.single_turn
        sampler.generate(episodes, replace(plan.decoding, max_tokens=min(self.action_tokens, plan.decoding.max_tokens)))
        sampler.discard(episodes)
        return episodes


def transitions(episode: Episode) -> list[Transition]:
    if not episode.turns:
        return []
    states = [TokenArray.of_integers(episode.context_at(turn.start, turn.start)) for turn in episode.turns]
    images = [(image.id, image.source) for image in episode.task.images]
    return [
        Transition(state, TokenArray.of_integers(episode.token_ids[turn.start : turn.end]), reward, after, images)
        for turn, state, after, reward in zip(
            episode.turns, states, [*states[1:], None], turn_rewards(episode), strict=True
        )
    ]


def _action_of(episode: Episode) -> list[int]:
    return list(episode.token_ids[episode.prompt_length :])


def _as_read(turn: Transition, action: Sequence[int], end: int) -> Episode:
    """The head gives V at its first sampled token, and Q at its last, which only follows the action."""
    episode = Episode(turn.task, score=Score(turn.reward))
    episode.append(turn.state, Author.PROMPT)
    episode.demonstrate([*action, end])
    return episode


def _critic_group(turn: Transition, fresh: Episode, end: int) -> Group:
    import numpy as np

    parts = {TAKEN: _as_read(turn, turn.action, end), FRESH: _as_read(turn, _action_of(fresh), end)}
    if turn.next_state is not None:
        parts[NEXT_STATE] = _as_read(turn._replace(state=turn.next_state), [], end)
    for part, episode in parts.items():
        episode.measured[TURN_FACTS] = np.tile([part, turn.reward], (episode.length, 1))
    return Group(turn.task, list(parts.values()))
