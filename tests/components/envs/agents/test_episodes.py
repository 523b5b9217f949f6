"""What an agent's episode is worth, however the agent ends, and a command in its sandbox."""

import asyncio
import socket
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest

from components.envs.agents.agent import Agent, as_result
from components.envs.agents.base import AgentResult
from components.sandbox.spec import Sandbox
from components.types import StopReason
from tests.agents import chat, post, user
from tests.components.envs.agents.playing import play, play_one
from tests.sandbox import needs_sandbox


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ("42", AgentResult("42")),
        (None, AgentResult(None)),
        (True, AgentResult(None, 1.0, True)),
        (np.float32(0.5), AgentResult(None, 0.5, False)),
        ({"answer": 42, "reward": 0.25, "searches": 3}, AgentResult("42", 0.25, None, {"searches": 3.0})),
        ({"reward": 0.25, "correct": 1}, AgentResult(None, 0.25, True)),
    ],
)
def test_what_an_agent_may_return(returned, expected):
    assert as_result(returned) == expected


def test_an_agent_that_fails_or_meets_a_limit_costs_only_its_episode():
    released = threading.Event()

    def agent(task, base_url, api_key):
        def ask(text="Hi"):
            return chat(base_url, api_key, [user(text)])

        def flood(**body):
            while post(base_url, api_key, **body)[0] != 401:
                pass

        if task.prompt != "never calls":
            ask()
        orders = {
            "crashes": lambda: 1 / 0,
            "exits": lambda: sys.exit(3),
            "returns nonsense": lambda: [1],
            "returns NaN": lambda: float("nan"),
            "floods with nonsense": lambda: flood(messages=[]),
            "floods": lambda: flood(messages=[user("Hi")]),
            "overflows": lambda: ask("x" * 200),
            "talks on": lambda: [ask("long") for _ in range(2)],
            "is cut off": lambda: ask("long")["content"][:1],
            "hangs": released.wait,
            "hangs async": lambda: asyncio.sleep(1e6),
        }
        return orders.get(task.prompt, lambda: 0.5)()

    unscored = ["crashes", "exits", "returns nonsense", "returns NaN", "floods with nonsense"]
    expected = dict.fromkeys(unscored, (StopReason.CRASHED, None)) | {
        "never calls": (StopReason.STOP, None),
        "floods": (StopReason.TURNS, -1),
        "overflows": (StopReason.CONTEXT, -1),
        "talks on": (StopReason.LENGTH, -1),
        "is cut off": (StopReason.LENGTH, 0),
        "hangs": (StopReason.TIME, -1),
        "hangs async": (StopReason.TIME, -1),
        "works": (StopReason.STOP, 0.5),
    }
    say = lambda context: "y" * 99 if context == "long" else "ok"  # noqa: E731
    episodes, _ = play(agent, say, list(expected), most_sampled=40, longest=100, timeout=2.0, max_turns=4)
    released.set()
    assert {each.task.prompt: (each.stop_reason, each.outcome.reward) for each in episodes} == expected
    assert all(each.outcome.correct is False and not each.response for each in episodes if each.outcome.reward == -1)
    assert "ZeroDivisionError" in episodes[0].outcome.detail and len(episodes[6].turns) == 4


def test_a_reply_that_the_client_did_not_wait_for_is_not_trained():
    hung_up = threading.Event()

    def agent(task, base_url, api_key):
        body, (host, port) = b'{"prompt": "lost"}', base_url.split("/")[2].split(":")
        with socket.create_connection((host, int(port))) as connection:
            head = f"POST /v1/completions HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {api_key}\r\n"
            connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            assert is_generating.wait(30)
        post(base_url, "another key")  # Its answer comes after the server has seen the hang-up.
        hung_up.set()
        return chat(base_url, api_key, [user("kept")])["content"]

    def say(context):
        is_generating.set()
        assert hung_up.wait(30)
        return "ok"

    is_generating = threading.Event()
    episode, engine = play_one(agent, say)
    assert engine.contexts == ["lost", "kept"] and episode.shown == [user("kept")] and len(episode.turns) == 1


SCRIPT = """
import json, os, socket, sys, urllib.request
import helper

prompt = sys.stdin.read()
body = json.dumps({"prompt": prompt + sys.argv[1] + helper.WORD}).encode()
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/completions", body, headers)
reply = json.load(urllib.request.urlopen(request))["choices"][0]["text"]
if prompt == "fails":
    sys.exit("no luck")
while prompt == "spins":
    pass
while prompt == "floods":
    print("x" * 9999)
open("notes.txt", "w").close()
reaches = socket.socket().connect_ex(("127.0.0.1", int(sys.argv[2]))) == 0
print(reply, os.path.exists("answers.txt"), "MY_SECRET" in os.environ, reaches)
"""


@pytest.mark.parametrize("unsandboxed", [pytest.param(False, marks=needs_sandbox), True])
def test_a_command_reaches_the_endpoint_and_nothing_else_unless_the_user_opts_out(project, monkeypatch, unsandboxed):
    monkeypatch.setenv("MY_SECRET", "x")
    for name, text in {"my agent.py": SCRIPT, "helper.py": "WORD = '!'", "answers.txt": "42"}.items():
        Path(name).write_text(text)
    before, sandbox = set(psutil.Process().children(recursive=True)), Sandbox(unsandboxed=unsandboxed, memory_mb=4096)
    with socket.create_server(("127.0.0.1", 0)) as other:
        command = f"python 'my agent.py' {{prompt}} {other.getsockname()[1]}"
        env = Agent(command=command, files=["helper.py"], sandbox=sandbox)
        (works, fails, floods), engine = play(env, prompts=["$(a b)", "fails", "floods"])
        (spins,), _ = play(env, prompts=["spins"], timeout=3.0)
    assert works.response == f"ok {unsandboxed} {unsandboxed} {unsandboxed}" and "$(a b)$(a b)!" in engine.contexts
    assert (fails.outcome.reward, floods.outcome.reward, spins.stop_reason) == (None, None, StopReason.TIME)
    assert "code 1: no luck" in fails.outcome.detail and "printed more than" in floods.outcome.detail
    assert Path("notes.txt").exists() == unsandboxed and set(psutil.Process().children(recursive=True)) <= before


@needs_sandbox
@pytest.mark.slow
def test_openais_client_runs_in_the_sandbox_as_it_is(project):
    program = "import openai\nprint(openai.OpenAI().completions.create(model='m', prompt=input()).choices[0].text)"
    Path("agent.py").write_text(program)
    episode, engine = play_one(Agent(command="python agent.py"))
    assert (engine.contexts, episode.response) == (["t"], "ok")
