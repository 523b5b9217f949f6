"""Creates episodes from tasks, by encoding their prompts, hints and demonstrations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from components.models.chat.given_replies import given_episode, write_reply
from components.models.chat.prompts import PromptFormat
from components.models.fast.prefix_tree import shared_length
from components.rollouts.base import GroupRequest, Hint
from components.types import Author, Episode, Group, Source, Task


@dataclass(frozen=True)
class EpisodeBuilder:
    """Encodes the start of each episode. `longest_prompt` and `longest_response` are limits in tokens."""

    text: PromptFormat
    longest_prompt: int
    longest_response: int

    def open(self, requests: Sequence[GroupRequest]) -> list[Group]:
        """Return a group for each request, whose episodes hold only their prompt and any hint."""
        groups = []
        for request, prompt in zip(requests, self.text.encode([request.task for request in requests]), strict=True):
            hints = request.hints or [None] * len(request.seeds)
            begun = {hint: self._begin(request, prompt, hint) for hint in set(hints)}
            episodes = [
                replace(begun[hint].branch(0, seed), parent=None, group=request.seeds[0])
                for seed, hint in zip(request.seeds, hints, strict=True)
            ]
            groups.append(Group(request.task, episodes))
        return groups

    def demonstration(self, task: Task, response: str, seed: int) -> Episode | None:
        """Turn a teacher's response into an episode. Returns None if the response is too long."""
        written = write_reply(self.text, task, {"role": "assistant", "content": response}, as_sampled=True)
        episode = given_episode(self.text, [written], seed)
        return episode if episode.length <= self.longest_response else None

    def _begin(self, request: GroupRequest, prompt: list[int], hint: Hint | None) -> Episode:
        episode = Episode(request.task)
        hinted = self._hinted(request.task, hint.text) if hint and hint.place == "prompt" else None
        if hint and hinted and hint.source == Source.SAMPLED:
            before = shared_length(prompt, hinted)
            after = len(hinted) - shared_length(prompt[before:][::-1], hinted[before:][::-1])
            episode.append(hinted[:before], Author.PROMPT)
            episode.append(hinted[before:after], Author.HINT)
            episode.append(hinted[after:], Author.PROMPT)
            return episode
        episode.append(prompt, Author.PROMPT)
        if hint and hinted:
            episode.sampling_prompt, episode.source = hinted, hint.source
        elif hint and hint.place == "response":
            opening = self.text.tokens(hint.text)[: request.decoding.max_tokens - 1]
            episode.append(opening, Author.HINT)
            episode.opening = len(opening)
        return episode

    def _hinted(self, task: Task, hint: str) -> list[int] | None:
        """Encode the prompt with the hint, which is truncated if necessary. Returns None if none of it fits."""
        while hint:
            (tokens,) = self.text.encode([_with_hint(task, hint)])
            if len(tokens) <= self.longest_prompt:
                return tokens
            hint = hint[: -max(len(tokens) - self.longest_prompt, len(hint) // 8)]
        return None


def _with_hint(task: Task, hint: str) -> Task:
    if isinstance(task.prompt, str):
        return replace(task, prompt=task.prompt + hint)
    messages = [dict(message) for message in task.prompt]
    last = next((message for message in reversed(messages) if message["role"] == "user"), messages[-1])
    last["content"] += hint if isinstance(last["content"], str) else [{"type": "text", "text": hint}]
    return replace(task, prompt=messages)
