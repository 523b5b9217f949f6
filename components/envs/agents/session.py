"""One episode of an agent: its limits, its calls in flight, and how it ends."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from components.engines.base import Completion, Decoding, Request, StopStrings
from components.envs.agents.api import Answer, ApiError
from components.envs.agents.base import AgentResult
from components.envs.agents.chat import ChatFormat
from components.envs.agents.endpoint import Arrival, wrong_key
from components.envs.agents.transcript import Context, Reply, Transcript
from components.envs.base import Limits
from components.types import Episode, Failure, Score, StopReason
from components.utils.seeds import derive_seed

_MOST_REFUSALS = 100


@dataclass(eq=False)
class _OpenCall:
    arrival: Arrival
    replies: list[Reply]
    unfinished: int


class Session:
    def __init__(self, episode: Episode, decoding: Decoding, limits: Limits, chat: ChatFormat, longest: int) -> None:
        self.seed, self._opened, self._decoding, self._limits = episode.seed, episode, decoding, limits
        self._text, self._longest = chat.text, longest
        self._transcript = Transcript(chat, longest, extends=limits.history == "append")
        self._arrived: list[Arrival] = []
        self._open: dict[Reply, _OpenCall] = {}
        self._replies = self._refusals = 0
        self._time_left, self._alone_since = limits.timeout, time.monotonic()
        self._cut_by: StopReason | None = None
        """The limit that has cut a reply short or refused a context. The agent may still come to a result."""
        self.ended_by: tuple[StopReason, str] | None = None
        """Why it may make no further call, and any explanation."""

    @property
    def waits_for_policy(self) -> bool:
        return bool(self._arrived or self._open)

    def receive(self, arrival: Arrival) -> None:
        if not self.waits_for_policy:
            self._time_left -= max(0.0, arrival.time - self._alone_since)
        self._arrived.append(arrival)

    def check_time(self) -> None:
        """Only the time counts in which it does not wait for the policy."""
        if not (self.waits_for_policy or self.ended_by) and time.monotonic() - self._alone_since > self._time_left:
            self.ended_by = StopReason.TIME, f"the agent took longer than episode.timeout={self._limits.timeout:g}"

    def requests(self) -> Iterator[tuple[Reply, Request]]:
        """For the calls that have arrived, in an order that does not depend on which came first."""
        arrived, self._arrived, readable = self._arrived, [], []
        self._alone_since = time.monotonic() if arrived else self._alone_since
        for arrival in arrived:
            try:
                if isinstance(arrival.call, ApiError):
                    raise arrival.call
                readable.append((self._transcript.context(arrival.call), arrival))
            except ApiError as error:
                self._refuse(arrival, error)
        for context, arrival in sorted(readable, key=lambda pair: (pair[0].tokens, pair[0].call.model_dump_json())):
            if self._replies + (context.call.n or 1) > self._limits.max_turns:
                self.ended_by = self.ended_by or (StopReason.TURNS, "")
            elif self._transcript.length >= self._decoding.max_tokens:
                self.ended_by = self.ended_by or (StopReason.LENGTH, "")
            if self.ended_by:
                key = "episode.max_turns" if self.ended_by[0] == StopReason.TURNS else "sampling.max_tokens"
                arrival.settle(ApiError(f"The episode has reached its limit, {key}.", "episode_limit"))
            else:
                yield from self._begin(context, arrival)

    def add(self, reply: Reply, sampled: Completion) -> None:
        """A call is answered once it has all its replies. If the client has hung up by then, they are not trained."""
        call = self._open.pop(reply)
        self._transcript.read(reply, sampled)
        call.unfinished -= 1
        if call.unfinished:
            return
        context, self._alone_since = reply.context, time.monotonic()
        name, choices = f"baton-{call.replies[0].number}", [each.choice for each in call.replies]
        if call.arrival.settle(Answer(context.call, name, choices, len(context.tokens))):
            self._transcript.keep(call.replies)
            cut = [len(context.tokens) + each.tokens for each in choices if each.finish_reason == "length"]
            if cut and self._transcript.length >= self._decoding.max_tokens:
                self._cut_by = StopReason.LENGTH
            elif self._longest in cut:
                self._cut_by = StopReason.CONTEXT

    def end(self, result: AgentResult | str | None, limit_reward: float) -> Episode:
        """`result` is what the agent returned, or the words for its crash, or None if it is still running."""
        for arrival in (*self._arrived, *(call.arrival for call in self._open.values())):
            arrival.settle(wrong_key())
        episode = self._transcript.episode(self._opened, self._decoding.temperature)
        if isinstance(result, AgentResult) and not self.ended_by:
            reason, detail = self._cut_by or StopReason.STOP, ""
            outcome = Score(result.reward, result.correct, result.metrics)
            episode.response = self._text.as_response(
                self._transcript.last_text if result.answer is None else result.answer
            )
        else:
            reason, detail = self.ended_by or (
                (self._cut_by, "") if self._cut_by else (StopReason.CRASHED, str(result))
            )
            outcome = Score(
                limit_reward, False, failure=Failure.TIMEOUT if reason == StopReason.TIME else None, detail=detail
            )
        if reason == StopReason.CRASHED or not episode.length:
            words = detail or (result if isinstance(result, str) else "the agent got no reply from the policy")
            outcome = Score(None, failure=outcome.failure or Failure.ERROR, detail=words)
        elif outcome.reward:
            episode.exchanges[-1] = replace(episode.exchanges[-1], reward=outcome.reward)
            episode.token_rewards = {len(episode.token_ids) - 1: outcome.reward}
        episode.stop_reason, episode.outcome = reason, outcome
        return episode

    def _refuse(self, arrival: Arrival, error: ApiError) -> None:
        arrival.settle(error)
        self._refusals += 1
        if error.code == "context_length_exceeded":
            self._cut_by = StopReason.CONTEXT
        if self._refusals >= _MOST_REFUSALS and not self.ended_by:
            words = f"{self._refusals} of the agent's calls were refused, the last with: {error}"
            self.ended_by = self._cut_by or StopReason.CRASHED, words

    def _begin(self, context: Context, arrival: Arrival) -> Iterator[tuple[Reply, Request]]:
        call, count = context.call, context.call.n or 1
        limits: Sequence[int | None] = [
            *(self._decoding.max_tokens - self._transcript.length, self._longest - len(context.tokens)),
            *(self._limits.max_turn_tokens, call.max_tokens, call.max_completion_tokens),
        ]
        decoding = replace(self._decoding, max_tokens=min(filter(None, limits)))
        stop = (*self._text.stop_strings, *call.stop)
        until = StopStrings(stop, (), self._text.decode) if stop else None
        opened = _OpenCall(arrival, [Reply(context, self._replies + each) for each in range(count)], count)
        self._replies += count
        for reply in opened.replies:
            self._open[reply] = opened
            seed = derive_seed(self.seed, "reply", reply.number)
            yield reply, Request(tuple(context.tokens), seed, decoding, (), self.seed, until)
