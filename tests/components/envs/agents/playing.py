"""Agents on the real endpoint, with an engine that says what it is told to."""

import functools
from contextlib import closing

from components.engines.base import Decoding
from components.engines.stopping import StoppingEarly
from components.envs.agents.agent import Agent
from components.envs.agents.chat import ChatFormat
from components.envs.agents.loop import AgentLoop
from components.envs.base import Limits
from components.models.chat.dialogue import DialogueFormat
from components.tools.templates import as_message
from components.types import Episode
from tests.dialogues import Parrot
from tests.plans import TEXT, task


def play(agent, say=lambda context: "ok", prompts=("t",), text=TEXT, most_sampled=1000, longest=4000, **limits):
    """The episodes in the order of the prompts, and the engine."""
    env, engine = agent if isinstance(agent, Agent) else Agent(agent, limit_reward=-1.0), Parrot(say, text)
    env.start(text)
    chat, ended = ChatFormat(DialogueFormat(text, functools.partial(as_message, text))), []
    with closing(AgentLoop(StoppingEarly(engine), env, chat, Limits(**limits), longest)) as loop:
        for seed, prompt in enumerate(prompts):
            loop.submit(Episode(task(prompt), seed), None, Decoding(most_sampled), None)
        while len(ended) < len(prompts):
            ended += [episode for (episode,) in loop.poll()]
    return sorted(ended, key=lambda episode: episode.seed), engine


def play_one(agent, *arguments, **options):
    """For an agent with assertions of its own, whose failure would only be a crash."""
    (episode,), engine = play(agent, *arguments, **options)
    assert episode.outcome.failure is None, episode.outcome.detail
    return episode, engine
