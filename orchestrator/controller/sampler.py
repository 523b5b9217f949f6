"""The `Sampler` that methods are given: it turns requests into scored groups."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from components.engines.base import Decoding
from components.engines.decoders import GuidedDecoding
from components.engines.guides import LogitGuide
from components.errors import ConfigError
from components.models.chat.prompts import PromptFormat
from components.models.run_context import Progress
from components.rewards.base import Reward
from components.rewards.scoring.scorer import Scorer
from components.rollouts.base import GroupRequest, Hint
from components.types import POLICY, Episode, Group, Source, Task, model_key
from components.types.needs import Key
from orchestrator.controller.forward_passes import ForwardPasses
from orchestrator.controller.roles import TrainerRole, require_same_tokenizer
from orchestrator.controller.rollout_loop import RolloutLoop, Runner
from orchestrator.controller.scoring import Scoring
from orchestrator.controller.stopwatch import Stopwatch
from orchestrator.trainer.engines import BLEND, GUIDED
from orchestrator.trainer.models import START


@dataclass
class SamplerState:
    """What all of a run's samplers have in common."""

    progress: Progress = field(default_factory=Progress)
    probe_tokens: int = 0
    carried: list[tuple["EngineSampler", Group]] = field(default_factory=list)
    """The groups that may be scored during the coming update, each with the sampler that would score it."""


@dataclass(frozen=True)
class EngineSampler:
    """Samples from one engine and scores with one reward. `components.rollouts.base.Sampler` describes its calls."""

    loop: RolloutLoop
    scoring: Scoring
    forward_passes: ForwardPasses
    stopwatch: Stopwatch
    scorer: Scorer
    in_environment: bool
    engine: str = POLICY
    state: SamplerState = field(default_factory=SamplerState)
    search: GuidedDecoding | None = None
    """In an evaluation, a decoder that searches for each response."""

    @property
    def text(self) -> PromptFormat:
        return self.loop.builder.text

    @property
    def progress(self) -> Progress:
        return self.state.progress

    @property
    def starting(self) -> "EngineSampler":
        if START not in self.forward_passes.trainer.engines.by_name:
            raise ConfigError("To sample from the starting model, list Need.START_SAMPLES in the class's `needs`.")
        return replace(self, engine=START)

    @property
    def single_turn(self) -> "EngineSampler":
        return replace(self, in_environment=False)

    def blended(self, share: float) -> "EngineSampler":
        sampler = replace(self.starting, engine=BLEND)
        self.forward_passes.trainer.engines.add_blend(share)
        return sampler

    def of(self, role: str) -> "EngineSampler":
        self._require_policy_tokens(role)
        return self._on_engine_of(role)

    def guided(self, logit_guide: LogitGuide) -> "EngineSampler":
        for role in logit_guide.roles:
            self._require_policy_tokens(role)
        self.forward_passes.trainer.engines.add_guide(logit_guide)
        return replace(self, engine=GUIDED)

    def role(self, name: str) -> TrainerRole:
        if model_key(name) not in self.forward_passes.trainer.models:
            raise ConfigError(f"A component uses the model models.{name}. Add models.{name}.path=MODEL.")

        def run(episodes: Sequence[Episode], decoding: Decoding) -> None:
            self._on_engine_of(name).single_turn.generate(episodes, decoding)
            self.state.probe_tokens += sum(episode.generated for episode in episodes)

        builder = self.loop.builder
        return TrainerRole(name, self.forward_passes, run, builder.longest_prompt + builder.longest_response)

    def scored_by(self, reward: Reward) -> "EngineSampler":
        return replace(self, scorer=self.scorer.with_reward(reward))

    def sample(self, requests: Sequence[GroupRequest]) -> list[Group]:
        groups = self.open(requests)
        if self.search:
            return self._searched(self.search, requests, groups)
        for decoding, run in itertools.groupby(zip(requests, groups, strict=True), key=lambda pair: pair[0].decoding):
            self.start([episode for _, group in run for episode in group.episodes], decoding)
        # While servers generate, this process is free to score. A reward with state needs a fixed order instead.
        scores_early = self.loop.is_concurrent(self.engine) and not self.scorer.stateful
        waiting = groups
        while waiting:
            self._wait()
            ended = [not any(map(self.is_running, group.episodes)) for group in waiting]
            if all(ended) or (scores_early and any(ended)):
                self.score(list(itertools.compress(waiting, ended)))
                waiting = [group for group, has_ended in zip(waiting, ended, strict=True) if not has_ended]
        return groups

    def probe(self, requests: Sequence[GroupRequest]) -> list[Group]:
        groups = self.sample(requests)
        self.state.probe_tokens += sum(episode.generated for group in groups for episode in group.episodes)
        return groups

    def open(self, requests: Sequence[GroupRequest]) -> list[Group]:
        if self.in_environment:
            hinted = (pair for request in requests for pair in zip(request.seeds, request.hints, strict=False))
            self.loop.hints |= {seed: hint for seed, hint in hinted if hint}
        return self.loop.builder.open(requests)

    def demonstration(self, task: Task, response: str, seed: int) -> Episode | None:
        return self.loop.builder.demonstration(task, response, seed)

    def hinted_prompt(self, episode: Episode, hint: str) -> list[int] | None:
        task, env = episode.task, self.loop.env
        if self.in_environment and env:
            task = replace(task, prompt=episode.shown or task.prompt, tools=env.tools or task.tools)
        (group,) = self.loop.builder.open([GroupRequest(task, [0], Decoding(1), [Hint(hint, source=Source.ADOPTED)])])
        return group.episodes[0].sampling_prompt

    def start(self, episodes: Sequence[Episode], decoding: Decoding, budget: int | None = None) -> None:
        runner = self._runner
        due = [episode for episode in episodes if not episode.finished and episode.seed not in runner.running]
        for episode in due:
            episode.model = self.engine
        with self.loop.timed(runner):
            runner.start(due, decoding, budget)

    def generate(self, episodes: Sequence[Episode], decoding: Decoding, budget: int | None = None) -> None:
        self.start(episodes, decoding, budget)
        for episode in episodes:
            while self.is_running(episode):
                self._wait()

    def discard(self, episodes: Sequence[Episode]) -> None:
        self._finish([Group(episode.task, [episode]) for episode in episodes])
        self.state.probe_tokens += sum(episode.generated for episode in episodes)

    def is_running(self, episode: Episode) -> bool:
        return episode.seed in self._runner.running

    def advance(self) -> list[Episode]:
        with self.loop.timed(runner := self._runner):
            return runner.advance()

    def pause_for_update(self, rest: Sequence[Group]) -> None:
        with self.loop.timed(self._runner):
            self._runner.pause()
        # The trainer is busy during the update, and a reward with state needs a fixed order.
        if not (self.scorer.stateful or any(reward.reads_policy for reward in self.scorer.rewards.values())):
            self.state.carried = [(self, group) for group in rest]

    def measure(self, episodes: Sequence[Episode], needs: Collection[Key]) -> None:
        self.forward_passes.measure(episodes, needs)

    def score(self, groups: Sequence[Group]) -> None:
        self._finish(groups)
        with self.stopwatch.phase("score"):
            self.scoring.score(self.scorer, groups, self)

    # The rest is for the controller alone.

    def make_room_for_update(self) -> None:
        self.loop.make_room_for_update()

    def while_rolling_out(self, update: Callable[[], None]) -> None:
        """Run the update. Meanwhile any running episodes go on, and carried groups are scored as they end."""
        try:
            self.loop.run_beside(update, self._score_carried)
        finally:
            self.state.carried = []

    def take_probe_tokens(self) -> int:
        tokens, self.state.probe_tokens = self.state.probe_tokens, 0
        return tokens

    @property
    def _runner(self) -> Runner:
        return self.loop.runner(self.engine, in_environment=self.in_environment)

    def _on_engine_of(self, role: str) -> "EngineSampler":
        if model_key(role) not in self.forward_passes.trainer.engines.by_name:
            raise ConfigError(f"A component samples from models.{role}. Set models.{role}.generates=true.")
        return replace(self, engine=model_key(role), search=None)

    def _require_policy_tokens(self, role: str) -> None:
        require_same_tokenizer(self.forward_passes.trainer, self.role(role).key, POLICY)

    def _searched(self, search: GuidedDecoding, requests: Sequence[GroupRequest], groups: list[Group]) -> list[Group]:
        episodes = [episode for group in groups for episode in group.episodes]
        found = iter(search.generate(episodes, requests[0].decoding, replace(self, search=None)) if episodes else ())
        groups = [Group(group.task, [next(found) for _ in group.episodes]) for group in groups]
        self.score(groups)
        return groups

    def _wait(self) -> None:
        with self.loop.timed(self._runner):
            self._runner.wait()

    def _finish(self, groups: Sequence[Group]) -> None:
        for runner in self.loop.runners:
            runner.finish(groups)

    def _score_carried(self) -> bool:
        carried = self.state.carried
        ended = [all(episode.finished for episode in group.episodes) for _, group in carried]
        if not any(ended):
            return False
        sampler, groups = carried[0][0], [group for _, group in itertools.compress(carried, ended)]
        self.state.carried = [each for each, has_ended in zip(carried, ended, strict=True) if not has_ended]
        self._finish(groups)
        self.scoring.score_ahead(sampler.scorer, groups, sampler)
        return True
