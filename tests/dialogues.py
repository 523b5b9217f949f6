"""Environments for tests, and an engine that says what it is told to."""

import asyncio
import itertools
import random
import sys
import threading

from components.engines.base import Completion, Decoding, Engine
from components.engines.stopping import StoppingEarly
from components.envs.base import Env, Limits, Step
from components.envs.dialogue import DialogueSetup
from components.envs.event_loop import EnvLoop
from components.envs.replies import Replies
from components.models.chat.dialogue import DialogueFormat
from components.rollouts.base import GroupRequest
from components.rollouts.episode_builder import EpisodeBuilder
from components.types import StopReason
from tests.plans import TEXT, task

DROPS_REASONING = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{{ message.content.split('</think>')[-1].lstrip() if message.role == 'assistant' else message.content }}"
    "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}"
)
_AWKWARD = (
    " ",
    "\n",
    "é",
    "漢字",
    "🙂",
    "<|im_end|>",
    "<|im_start|>assistant\n",
    "<|end|>",
    "</think>",
    "12",
    "word",
    "${x}",
)


class Chatter(Env):
    """Says awkward things, as the user or as tools, for a number of turns. All of it follows from seed and actions."""

    def __init__(self, stop=()):
        self.stop = stop

    def reset(self, task, seed):
        self.random = random.Random(seed)
        return self.random.choice([None, f"Hello{self.text()}", [{"role": "user", "content": f"Hi{self.text()}"}]])

    def step(self, action):
        self.random.seed(f"{self.random.random()}{action}")
        tools = [{"role": "tool", "content": self.text()} for _ in range(self.random.randint(1, 2))]
        done = self.random.random() < 0.25
        return Step(self.random.choice([self.text(), tools]), self.random.random(), done, self.random.random() < 0.5)

    def text(self):
        return "".join(self.random.choices(_AWKWARD, k=self.random.randrange(5)))


class Obedient(Env):
    """Does what the task's prompt says, in each turn."""

    closed = []  # noqa: RUF012
    released = threading.Event()

    def reset(self, task, seed):
        self.order, self.turn = task.prompt, 0

    def step(self, action):
        self.turn += 1
        orders = {
            "hang": self.released.wait,
            "hang async": lambda: asyncio.sleep(1e6),
            "crash": lambda: 1 / 0,
            "exit": lambda: sys.exit(3),
        }
        step = Step("x" * 10**7 if self.order == "flood" else "ok", 0.25, self.turn == 3 and self.order != "endless")
        if asyncio.iscoroutine(waiting := orders.get(self.order, lambda: None)()):
            return _after(waiting, step)
        return {"no step": "done", "no number": Step(reward=float("nan"))}.get(self.order, step)

    def cut_short(self):
        return Step(reward=-1, correct=False)

    def close(self):
        self.closed.append(self.order)


async def _after(waiting, step):
    await waiting
    return step


class Parrot(Engine):
    """`say(context)` is the text of the next reply, which ends with the stop token."""

    def __init__(self, say, text=TEXT):
        self.say, self.text, self.contexts = say, text, []
        self._tickets, self._done = itertools.count(), []

    def submit(self, requests):
        for request, ticket in zip(requests, self._tickets, strict=False):
            self.contexts.append(self.text.tokenizer.decode(request.prompt))
            tokens = [*self.text.tokens(self.say(self.contexts[-1])), self.text.end_token][
                : request.decoding.max_tokens
            ]
            self._done.append(Completion(ticket, tokens, [-1.0] * len(tokens), [0] * len(tokens), StopReason.STOP))
        return [done.ticket for done in self._done[-len(requests) :]]

    def poll(self):
        done, self._done = self._done, []
        return done

    def abort(self, tickets):
        return self.poll()

    def load_weights(self, weights, version): ...


def arena_of(env, engine, **limits):
    text = engine.text
    rules = DialogueSetup(
        EpisodeBuilder(text, 1000, 1000), DialogueFormat(text), Replies(text, Limits(**limits), env.stop)
    )
    return EnvLoop(StoppingEarly(engine), env, rules), rules.builder


def play(env, say, tasks=None, most_sampled=1000, text=TEXT, **limits):
    """The episodes in the order in which they ended, the arena and the engine."""
    engine, decoding, ended = Parrot(say, text), Decoding(most_sampled), []
    arena, builder = arena_of(env, engine, **limits)
    for group in builder.open([GroupRequest(each, [seed], decoding) for seed, each in enumerate(tasks or [task()])]):
        arena.submit(group.episodes[0], None, decoding, None)
    while arena.busy:
        ended += [episode for match in arena.poll() for episode in match]
    arena.close()
    return ended, arena, engine


def saying(*replies):
    left = iter(replies)
    return lambda context: next(left)
