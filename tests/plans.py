"""A step's plan, with the real tokenizer and builder, and a sampler whose responses are written by the test."""

import math
from dataclasses import replace

import numpy as np

from components.engines.base import Decoding
from components.models.chat.prompts import PromptFormat
from components.models.spec import TINY, ModelSpec
from components.models.tiny import tiny_tokenizer
from components.rollouts.base import StepPlan
from components.rollouts.episode_builder import EpisodeBuilder
from components.types import Author, Episode, Group, Score, StopReason, Task

_TOKENIZER = tiny_tokenizer()
TEXT = PromptFormat(_TOKENIZER, ModelSpec(TINY), {_TOKENIZER.eos_token_id})
"""A token for each character."""


def task(name="t", answer="1", solution=None, category=None, **columns):
    return Task(name, name, answer, solution, category, columns, origin=f"row {name}")


def said(response, of=None, reward=0.0, logprob=-1.0, **score):
    """A finished episode, whose stop token is left out so that its length is its text's."""
    made = Episode(of or task(), response=response, score=Score(reward, **score))
    made.append(TEXT.tokens("?"), Author.PROMPT)
    tokens = TEXT.tokens(response)
    made.append_turn(tokens, [logprob] * len(tokens), 1.0, [0] * len(tokens))
    return made


def sized(*pairs, of=None):
    """A group from (reward, length) pairs."""
    return Group(of or task(), [said("x" * length, of, reward) for reward, length in pairs])


def outcomes(of, *rewards):
    return sized(*((reward, 1) for reward in rewards), of=of)


class Scripted:
    """`write(context, episode)` gives a response's next text, and `reward(episode)` its reward."""

    text = TEXT

    def __init__(self, write=lambda context, episode: "0", reward=None, read=None):
        self.write, self.read, self.contexts = write, read, []
        self.probed_tokens = 0
        self.reward = reward or (lambda episode: float(episode.response.endswith(episode.task.answer)))
        self.builder = EpisodeBuilder(TEXT, 200, 40)
        self.open, self.demonstration, self.starting = self.builder.open, self.builder.demonstration, self

    def sample(self, requests):
        groups = self.open(requests)
        for request, group in zip(requests, groups, strict=True):
            self.generate(group.episodes, request.decoding)
        self.score(groups)
        return groups

    def probe(self, requests):
        groups = self.sample(requests)
        self.probed_tokens += sum(episode.generated for group in groups for episode in group.episodes)
        return groups

    def generate(self, episodes, decoding, budget=None):
        for episode in (episode for episode in episodes if not episode.finished):
            prompt = episode.sampling_prompt or episode.tokens[: episode.response_start]
            self.contexts.append(TEXT.decode(prompt + episode.tokens[episode.response_start :]))
            tokens = TEXT.tokens(self.write(self.contexts[-1], episode))
            kept = tokens[:budget]
            episode.append_turn(kept, [-1.0] * len(kept), decoding.temperature, [0] * len(kept))
            episode.stop_reason = StopReason.STOP if kept == tokens else StopReason.ABORTED
            episode.response = TEXT.decode(episode.tokens[episode.response_start :])

    def score(self, groups):
        for episode in (episode for group in groups for episode in group.episodes):
            episode.score = Score(reward := self.reward(episode), reward == 1)

    def measure(self, episodes, needs):
        """`read(episode)` gives a probability for each token, or one for all."""
        for episode in episodes:
            values = np.log(np.broadcast_to(self.read(episode), episode.length))
            episode.measured |= dict.fromkeys(needs, values)

    def scored_by(self, reward):
        return reward


def plan(tasks=(), sampler=None, *, max_tokens=100, **changes):
    """It draws the tasks in order, over and over."""
    waiting = [*tasks] * math.ceil(200 / max(len(tasks), 1))

    def draw(count):
        return [waiting.pop(0) for _ in range(count)]

    return replace(StepPlan(1, len(tasks) or 1, 4, Decoding(max_tokens), 0, draw, sampler or Scripted()), **changes)


def score(reward, response, of):
    reward.check([of])
    return reward.score([Episode(of, response=response)])[0]
