"""What the endpoint of `env=agent` adds to a call: `python -m benchmarks.endpoint`.

The engine answers at once, and the agents are bare HTTP clients in this process, whose own time is included.
"""

import argparse
import functools
import http.client
import itertools
import json
import time
from collections.abc import Collection, Sequence
from contextlib import closing
from urllib.parse import urlsplit

from components.engines.base import Completion, Decoding, Request
from components.envs.agents.agent import Agent
from components.envs.agents.chat import ChatFormat
from components.envs.agents.loop import AgentLoop
from components.envs.base import Limits
from components.models.chat.dialogue import DialogueFormat
from components.models.chat.prompts import PromptFormat
from components.models.loading import load_tokenizer
from components.models.spec import ModelSpec
from components.types import Episode, StopReason, Task

CALLS = 16


class InstantEngine:
    def __init__(self, reply: list[int]) -> None:
        self._reply, self._tickets = reply, itertools.count()
        self._done: list[Completion] = []

    def submit(self, requests: Sequence[Request]) -> list[int]:
        tickets, zeros = [next(self._tickets) for _ in requests], [0] * len(self._reply)
        self._done += [Completion(each, self._reply, [0.0] * len(zeros), zeros, StopReason.STOP) for each in tickets]
        return tickets

    def poll(self) -> list[Completion]:
        done, self._done = self._done, []
        return done

    def abort(self, tickets: Collection[int]) -> list[Completion]:
        return self.poll()

    def forget(self, dialogue: int) -> None: ...


def agent(task: Task, base_url: str, api_key: str, rewrites: bool) -> None:
    messages = []
    with closing(http.client.HTTPConnection(urlsplit(base_url).netloc)) as connection:
        for turn in range(CALLS):
            messages.append({"role": "user", "content": "Here is what the tool has found so far. " * 10})
            system = {"role": "system", "content": f"This is turn {turn * rewrites}."}
            body = json.dumps({"messages": [system, *messages]})
            connection.request("POST", "/v1/chat/completions", body.encode(), {"Authorization": f"Bearer {api_key}"})
            messages.append(json.load(connection.getresponse())["choices"][0]["message"])


def milliseconds_a_call(text: PromptFormat, agents: int, rewrites: bool) -> float:
    engine = InstantEngine([*text.tokens("Then I will look for the next piece. " * 5), text.end_token])
    env, ended = Agent(functools.partial(agent, rewrites=rewrites)), []
    with closing(AgentLoop(engine, env, ChatFormat(DialogueFormat(text)), Limits(max_turns=CALLS), 8192)) as loop:
        start = time.perf_counter()
        for seed in range(agents):
            loop.submit(Episode(Task("", ""), seed), None, Decoding(8192), None)
        while len(ended) < agents:
            ended += loop.poll()
        seconds = time.perf_counter() - start
    assert all(len(episode.turns) == CALLS for (episode,) in ended)
    return 1000 * seconds / (agents * CALLS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="for its tokenizer and template")
    spec = ModelSpec(parser.parse_args().model)
    tokenizer = load_tokenizer(spec)
    text = PromptFormat(tokenizer, spec, {tokenizer.eos_token_id})
    milliseconds_a_call(text, 1, rewrites=False)  # The template is compiled.
    for agents, rewrites in itertools.product((1, 64), (False, True)):
        each = milliseconds_a_call(text, agents, rewrites)
        history = "rewritten" if rewrites else "appended to"
        print(f"{agents} agents, history {history}: {each:.2f} ms a call, {each * agents:.0f} ms for a call of each")


if __name__ == "__main__":
    main()
