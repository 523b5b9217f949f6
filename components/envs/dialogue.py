"""One episode's course, or one game's, written as a generator that asks for replies and for calls."""

import functools
import inspect
import math
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from components.engines.base import Decoding, Request
from components.envs.base import Answer, Ask, Env, Prompt, Step
from components.envs.replies import Replies
from components.models.chat.dialogue import DialogueFormat
from components.models.chat.prompts import PromptFormat
from components.rollouts.base import GroupRequest, Hint
from components.rollouts.episode_builder import EpisodeBuilder
from components.types import CUT_OFF, Author, Episode, Exchange, Failure, Message, Score, StopReason
from components.utils.seeds import derive_seed
from components.utils.thinking import LONGEST_OPENING, thinking_opened_by, without_thinking

Call = Callable[[], Any]
Asking = Generator[Request | Call | None, Any, None]
"""Yields a request for its completion, a call for its result, or None to pause."""


class Broken(Exception):
    """The environment did something that no episode can be made of."""


@dataclass(frozen=True)
class DialogueSetup:
    builder: EpisodeBuilder
    format: DialogueFormat
    replies: Replies
    question: Callable[[Ask, int], tuple[Request, PromptFormat]] | None = None
    """Turns an environment's question and a seed into a request, with the format of the model that is asked."""


class Dialogue:
    def __init__(self, episode: Episode, hint: Hint | None, env: Env, rules: DialogueSetup) -> None:
        self.env, self._hint, self._rules = env, hint, rules
        self._limits, self._replies = rules.replies.limits, rules.replies
        self.seed, self._moving = episode.seed, episode
        self.episodes = [episode]
        self.decoding: Decoding
        self.budget: int | None = None
        """How many more tokens it may sample before it pauses."""
        self.is_over = False
        self._verdicts: dict[str | None, bool] = {}
        self._metrics: dict[str, float] = {}
        self._asked_tokens = 0

    def play(self) -> Asking:
        yield from self._begin()
        while not self.is_over:
            episode = self._moving
            while not self._replies.is_whole(episode):
                room, limit = self._replies.room(episode, self.decoding)
                if room < 1:
                    return (yield from self._cut_short(limit))
                if self.budget == 0:
                    episode.response = self._replies.text_of(episode)
                    yield None
                    continue
                done, before = (yield self._replies.request(episode, self.decoding, self.budget)), episode.length
                self._replies.add(episode, done, self.decoding.temperature)
                self.budget = self.budget and max(0, self.budget - (episode.length - before))
            yield from self._act(episode)
            if self.decoding.one_turn:
                self.budget = 0
        return None

    def end(self, reason: StopReason, detail: str = "", last: Step | None = None) -> None:
        """Only a reply that ended the episode, or was cut off, is a response. A call that led nowhere is none."""
        self.is_over, moving = True, self._moving
        is_cut = reason in CUT_OFF and not self._replies.is_whole(moving)
        cut_off = self._action(moving) if is_cut else ""
        if moving.stop_reason == StopReason.ABORTED:
            end = len(moving.token_ids)
            moving.exchanges.append(Exchange(end, end, self._replies.text_of(moving), valid=not is_cut))
        self._pay(last or Step(), moving)
        failure = {StopReason.TIME: Failure.TIMEOUT, StopReason.CRASHED: Failure.ERROR}.get(reason)
        for episode in self.episodes:
            said = episode.exchanges[-1].action if reason == StopReason.STOP and episode.exchanges else ""
            episode.response = self._as_response(episode, said or cut_off * (episode is moving))
            episode.stop_reason = reason
            episode.token_rewards = {each.end - 1: each.reward for each in episode.exchanges if each.reward}
            if episode.length and reason != StopReason.CRASHED:
                reward = math.fsum(each.reward for each in episode.exchanges)
                correct = False if reason == StopReason.TIME else self._verdicts.get(episode.role)
                episode.outcome = Score(reward, correct, self._metrics, failure=failure, detail=detail)
                episode.outcome = replace(episode.outcome, judge_tokens=self._asked_tokens * (episode is moving))
            else:
                words = detail or f"the episode reached its limit of {reason} before the policy's first token"
                episode.outcome = Score(None, failure=failure or Failure.ERROR, detail=words)
        self.episodes = [self.episodes[0], *(each for each in self.episodes[1:] if each.length)]

    def _begin(self) -> Asking:
        """An episode that has been played in part brings a new environment to where it stands."""
        episode = self._moving
        prompt = yield from self._call(self.env.reset, episode.task, derive_seed(episode.group, "env"))
        if episode.shown is None:
            self._moving = self.episodes[0] = self._opened(episode.task.prompt if prompt is None else prompt, self.seed)
            return
        for exchange in episode.exchanges:
            step = self._noted((yield from self._call(self.env.step, exchange.action)))
            if step.done:
                raise Broken("the same actions ended it earlier than before, so an episode cannot go on in it")

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Generator[Request | Call, Any, Any]:
        """Call the environment on its thread. If it is a generator, other models answer what it yields."""
        asking = yield functools.partial(method, *arguments)
        if not inspect.isgenerator(asking):
            return asking
        answer = None
        while True:
            is_over, value = yield functools.partial(_resumed, asking, answer)
            if is_over:
                return value
            if not (isinstance(value, Ask) and _is_prompt(value.prompt) and self._rules.question):
                raise Broken(f"it yielded {value!r:.100}, where an Ask with a prompt is needed")
            request, text = self._rules.question(value, derive_seed(self.episodes[0].group, "ask", repr(value)))
            done = yield request
            self._asked_tokens += len(request.prompt) + len(done.tokens)
            answer = Answer(text.decode(done.tokens), len(done.tokens))

    def _opened(self, prompt: Prompt, seed: int) -> Episode:
        if not _is_prompt(prompt):
            raise Broken(f"it gave {prompt!r} as a prompt, where text or messages are needed")
        first, builder = self.episodes[0], self._rules.builder
        shown = replace(first.task, prompt=prompt, tools=self.env.tools or first.task.tools)
        (episode,) = builder.open([GroupRequest(shown, [seed], self.decoding, [self._hint])])[0].episodes
        if len(episode.token_ids) - episode.opening > builder.longest_prompt:
            raise Broken(f"its prompt has {len(episode.token_ids)} tokens. Raise model.max_prompt_tokens")
        return replace(episode, task=first.task, group=first.group, shown=prompt, role=self.env.player)

    def _act(self, episode: Episode) -> Asking:
        action = self._action(episode)
        within_reply, end = self._replies.ends_within_reply(episode), len(episode.token_ids)
        step = self._noted((yield from self._call(self.env.step, action)))
        episode.exchanges.append(Exchange(end, end, action, (), 0.0, step.valid, step.calls, step.failed_calls))
        episode.stop_reason = None
        self._pay(step, episode)
        if step.done:
            self.end(StopReason.STOP)
        elif limit := self._show(step.observation, within_reply):
            yield from self._cut_short(limit)

    def _action(self, episode: Episode) -> str:
        """The reply so far, behind the opening of a think block if the chat template wrote one for this reply."""
        if any(map(_goes_on, episode.exchanges[-1:])):
            return self._replies.text_of(episode)
        before = episode.token_ids[max(0, episode.reply_start - LONGEST_OPENING) : episode.reply_start]
        return thinking_opened_by(self._replies.text.decode(before)) + self._replies.text_of(episode)

    def _show(self, observation: Prompt, within_reply: bool) -> StopReason | None:
        """Give it to whoever moves next, or name the limit that forbids that."""
        episode = next((each for each in self.episodes if each.role == self.env.player), None)
        if not episode:
            if not self.env.has_seats:
                raise Broken("its player has changed, so it has to set has_seats = True")
            self._moving = self._opened(observation, derive_seed(self.seed, "seat", len(self.episodes)))
            self.episodes.append(self._moving)
            return None
        within_reply, self._moving = within_reply and episode is self._moving, episode
        if len(episode.exchanges) >= self._limits.max_turns:
            return StopReason.TURNS
        messages, most = self._as_messages(observation, within_reply), self._limits.max_observation_tokens
        if sum(len(message["content"]) for message in messages) > 64 * most:  # Not worth encoding.
            return StopReason.OBSERVATION
        messages = [each | {"content": self._replies.text.as_plain_text(each["content"])} for each in messages]
        tokens = self._rules.format.between(messages, after_stop=self._replies.text.stops(episode.token_ids[-1]))
        if len(tokens) > most:
            return StopReason.OBSERVATION
        if len(episode.token_ids) - episode.response_start + len(tokens) >= self._limits.max_tokens:
            return StopReason.CONTEXT
        episode.append(tokens, Author.ENVIRONMENT)
        episode.exchanges[-1] = replace(episode.exchanges[-1], resume=len(episode.token_ids), observation=messages)
        if self._limits.history == "template" or self.env.rewrites_history:
            self._rewrite(episode, within_reply)
        return None

    def _rewrite(self, episode: Episode, within_reply: bool) -> None:
        end, start = len(episode.token_ids), episode.turns[-1].start
        prompt, exchanges = self.env.history(episode.shown or "", episode.exchanges)
        shown = replace(episode.task, prompt=prompt, tools=self.env.tools or episode.task.tools)
        context = episode.context_at(end, start) if within_reply else self._rules.format.whole(shown, exchanges)
        # Text that is encoded again can grow, as broken characters do, and the engine has no room for that.
        fits = len(context) - end <= self._rules.builder.longest_prompt - episode.response_start
        if fits and context != episode.token_ids:
            episode.contexts[end] = context

    def _as_messages(self, observation: Prompt, within_reply: bool) -> list[Message]:
        role = {} if within_reply else {"role": "user"}
        messages = [role | {"content": observation}] if isinstance(observation, str) else observation
        if not (isinstance(messages, list) and messages and all(map(_is_message, messages))):
            raise Broken(f"it gave a {type(observation).__name__} as an observation, where text or messages are needed")
        return messages

    def _cut_short(self, limit: StopReason) -> Asking:
        self.end(limit, last=self._noted((yield self.env.cut_short)))

    def _noted(self, step: Step) -> Step:
        if not isinstance(step, Step):
            raise Broken(f"it returned a {type(step).__name__}, where a Step is needed")
        rewards = step.reward.values() if isinstance(step.reward, Mapping) else [step.reward]
        for value in (*rewards, *step.metrics.values()):
            if not _is_finite_number(value):
                raise Broken(f"it gave {value!r} as a reward or a metric, where a finite number is needed")
        verdicts = step.correct if isinstance(step.correct, Mapping) else {self._moving.role: step.correct}
        self._verdicts |= {role: bool(verdict) for role, verdict in verdicts.items() if verdict is not None}
        self._metrics |= {name: float(value) for name, value in step.metrics.items()}
        return step

    def _pay(self, step: Step, mover: Episode) -> None:
        rewards: Mapping[Any, float] = step.reward if isinstance(step.reward, Mapping) else {mover.role: step.reward}
        for episode in (each for each in self.episodes if each.exchanges and each.role in rewards):
            last = episode.exchanges[-1]
            episode.exchanges[-1] = replace(last, reward=last.reward + float(rewards[episode.role]))

    def _as_response(self, episode: Episode, said: str) -> str:
        """The last piece of a reply, which is thinking only if the pieces before it left a think block open."""
        earlier = ""
        for exchange in episode.exchanges[:-1]:
            earlier = earlier + exchange.action if _goes_on(exchange) else ""
        by_template, markers = self._replies.text.thinking_opening, self._replies.text.thinking
        if not said or (not earlier and said.startswith(by_template)):
            return said.removeprefix(by_template)  # The scorer puts that back.
        is_thinking = not without_thinking(f"{earlier}\0").endswith("\0")
        if is_thinking == bool(by_template):
            return said
        return (markers.opening if is_thinking else markers.closing) + said


def _resumed(asking: Generator[Any, Any, Any], answer: Answer | None) -> tuple[bool, Any]:
    """Whether the generator has ended, and what it has yielded or returned."""
    try:
        return False, asking.send(answer)
    except StopIteration as end:
        return True, end.value


def _goes_on(exchange: Exchange) -> bool:
    """Whether its observation stands within the reply."""
    return bool(exchange.observation) and "role" not in exchange.observation[0]


def _is_finite_number(value: Any) -> bool:
    try:
        return math.isfinite(value)
    except (TypeError, ValueError, RuntimeError):  # The last two are torch's, for a tensor of several numbers.
        return False


def _is_prompt(prompt: object) -> bool:
    if not isinstance(prompt, list):
        return isinstance(prompt, str) and bool(prompt)
    return bool(prompt) and all(isinstance(each, dict) and {"role", "content"} <= each.keys() for each in prompt)


def _is_message(message: object) -> bool:
    return isinstance(message, dict) and isinstance(message.get("content"), str)
