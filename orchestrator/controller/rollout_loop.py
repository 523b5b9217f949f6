"""The event loop of the rollouts: it drives every running episode, and goes on during the update.

It keeps the main thread, so that rewards and a debugger always run there. It is the update that moves to another
thread, and only when episodes are running.
"""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

from components.engines.base import Decoding, Request
from components.envs.agents.base import AgentEnv
from components.envs.agents.chat import ChatFormat
from components.envs.agents.loop import AgentLoop
from components.envs.base import Ask, Env, Limits
from components.envs.dialogue import DialogueSetup
from components.envs.event_loop import EnvLoop
from components.envs.replies import Replies
from components.errors import ConfigError
from components.models.chat.dialogue import DialogueFormat
from components.models.chat.prompts import PromptFormat
from components.rollouts.base import Hint
from components.rollouts.episode_builder import EpisodeBuilder
from components.tools.templates import as_message
from components.types import POLICY, Task, model_key
from components.utils.notices import notice
from orchestrator.controller.dialogues import Dialogues
from orchestrator.controller.engine_pool import EnginePool, QueueWithRoles
from orchestrator.controller.responses import Responses
from orchestrator.controller.roles import fitted
from orchestrator.controller.stopwatch import Stopwatch
from orchestrator.trainer.background import in_thread
from orchestrator.trainer.rollout_work import RolloutWork
from orchestrator.trainer.trainer import Trainer

Runner = Responses | Dialogues
_BETWEEN_ROUNDS = 0.002


class RolloutLoop:
    def __init__(
        self,
        trainer: Trainer,
        work: RolloutWork,
        builder: EpisodeBuilder,
        env: Env | None,
        limits: Limits,
        stopwatch: Stopwatch,
    ) -> None:
        self.builder, self.env = builder, env
        self.hints: dict[int, Hint] = {}
        """By the seed of an episode that has not begun, since its environment may give another prompt."""
        self._trainer, self._work, self._stopwatch = trainer, work, stopwatch
        self._limits = replace(limits, max_open=limits.max_open * trainer.ranks.size)
        self._pools: dict[str, EnginePool] = {}
        self._runners: dict[tuple[str, bool], Runner] = {}
        self._format = DialogueFormat(builder.text, functools.partial(as_message, builder.text)) if env else None
        if self._format and limits.history == "append" and self._format.rewrites_history:
            notice(
                "This chat template rewrites earlier turns, as by dropping their reasoning. Here the model reads them "
                "as it wrote them. To train it on what it will read when deployed, set episode.history=template."
            )

    @property
    def runners(self) -> list[Runner]:
        return list(self._runners.values())

    @property
    def is_busy(self) -> bool:
        return any(runner.running for runner in self._runners.values())

    @property
    def admits_calls_in_rounds(self) -> bool:
        """Whether agents' calls are batched once all their threads sleep, which makes a run repeatable."""
        return bool(self.env and self.env.calls_the_policy) and not self.is_concurrent(POLICY)

    def runner(self, engine: str, *, in_environment: bool) -> Runner:
        """What runs episodes on the engine of that name."""
        if (key := (engine, in_environment)) not in self._runners:
            self._runners[key] = self._new_runner(engine, in_environment)
        return self._runners[key]

    def is_concurrent(self, engine: str) -> bool:
        """Whether that engine generates on devices of its own."""
        return engine == POLICY and self._trainer.engines.spec.concurrent

    @contextmanager
    def timed(self, runner: Runner) -> Iterator[None]:
        """Count the time as generation, and what the engine waited of it for environments."""
        before = runner.waited
        with self._stopwatch.phase("generate"):
            yield
        if isinstance(runner, Dialogues):
            self._stopwatch.add("env", runner.waited - before)

    def make_room_for_update(self) -> None:
        if not (self.is_busy and self._generates_during_update):
            self._trainer.engines.sleep()

    def run_beside(self, update: Callable[[], None], other_work: Callable[[], bool]) -> None:
        """Run `update`, and meanwhile the episodes. `other_work` is called in turn, and says if it has done any."""
        if not self.is_busy:
            update()
            return
        ranks = self._trainer.ranks
        updating = in_thread(update, ranks.device)
        try:
            with ranks.stop.rescuing(lambda: wait([updating])), ranks.stop.interruptible():
                while not wait([updating], _BETWEEN_ROUNDS).done and (other_work() or self.is_busy):
                    for runner in self.runners:
                        if runner.running:
                            runner.advance(generates=self._generates_during_update)
        finally:
            with ranks.stop.deferred():  # The update hears of a stop itself, and ends at its next micro-batch.
                wait([updating])
        updating.result()

    def close(self) -> None:
        for runner in self._runners.values():
            runner.close()

    @property
    def _generates_during_update(self) -> bool:
        return self._trainer.engines.spec.generates_during_update(self._trainer.ranks.device)

    def _new_runner(self, engine: str, in_environment: bool) -> Runner:
        pool, concurrent = self._pool(engine), self.is_concurrent(engine)
        if not (in_environment and self.env and self._format):
            return Responses(pool, concurrent=concurrent)
        loop: EnvLoop | AgentLoop
        if self.env.calls_the_policy:
            loop = self._agent_loop(cast(AgentEnv, self.env), self._format, pool, concurrent=concurrent)
        else:
            replies = Replies(self.builder.text, self._limits, tuple(self.env.stop))
            queue = QueueWithRoles(pool, lambda role: self._pool(model_key(role))) if self.env.roles else pool
            loop = EnvLoop(queue, self.env, DialogueSetup(self.builder, self._format, replies, self._question))
        return Dialogues(loop, pool, self.hints, concurrent=concurrent, ranks=self._trainer.ranks.size)

    def _pool(self, engine: str) -> EnginePool:
        if engine not in self._pools:
            gathers_turns = self._trainer.engines.by_name[engine].prefills_apart
            self._pools[engine] = EnginePool(self._work, engine, gathers_turns=gathers_turns)
        return self._pools[engine]

    def _question(self, ask: Ask, seed: int) -> tuple[Request, PromptFormat]:
        key = model_key(ask.role)
        if not (self.env and ask.role in self.env.roles and key != POLICY and key in self._trainer.engines.by_name):
            raise ConfigError(
                f"The environment asks the model {ask.role}. It has to be in the class's `roles`, and to be one of "
                "`models` that generates."
            )
        text = self._trainer.text_of(key)
        (prompt,) = text.encode([Task("", ask.prompt)])
        prompt = fitted(prompt, text.context and max(1, text.context - ask.max_tokens), ask.role)
        return Request(tuple(prompt), seed, Decoding(ask.max_tokens, ask.temperature), role=ask.role), text

    def _agent_loop(self, env: AgentEnv, dialogue: DialogueFormat, pool: EnginePool, *, concurrent: bool) -> AgentLoop:
        # A server's batches depend on timing anyway, so nothing is gained by waiting for agents.
        limits = replace(self._limits, patience=0.0) if concurrent else self._limits
        return AgentLoop(pool, env, ChatFormat(dialogue), limits, self.builder.longest_prompt + limits.max_tokens)
