"""Against a real server, which these tests start."""

import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from components.errors import ConfigError, RunError
from components.rewards.answers.tool_calls import ToolCall
from components.tools.base import ToolOutage
from components.tools.mcp_server import McpServer
from components.tools.toolbox import Result
from tests.components.tools.playing import play, started
from tests.runs import wait_for

pytest.importorskip("mcp")

SERVER = [sys.executable, "-P", str(Path(__file__).with_name("mcp_example.py"))]


def run(env, tool, **arguments):
    return env.copy().toolbox.run(ToolCall(tool, arguments))


def are_gone(pids):
    def is_gone(pid):
        try:
            return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, pids))


def test_a_servers_tools_are_played_and_it_gets_only_the_named_variables(monkeypatch):
    monkeypatch.setenv("GIVEN", "a-long-secret")
    monkeypatch.setenv("KEPT", "another-secret")
    with started({"mcp": McpServer(SERVER, variables=["GIVEN"], only=["add", "variable", "spawn"])}) as env:
        add = env.toolbox.signatures["add"]
        assert (add.description, add.parameters["required"]) == ("Adds two numbers.", ["a", "b"])
        calls = (f'<tool_call>{{"name": "add", "arguments": {{"a": {a}, "b": 2}}}}</tool_call>' for a in (1, 5, "[]"))
        *right, wrong = (episode.exchanges[0] for episode in play(env, *([call, "Done."] for call in calls)))
        assert ([each.observed for each in right], wrong.failed_calls) == (["3", "7"], 1)
        assert [run(env, "variable", name=name).text for name in ("GIVEN", "KEPT")] == ["$GIVEN", "unset"]
        assert "there is no tool die" in run(env, "die").text
        pids = run(env, "spawn").text.split()
        assert not are_gone(pids)
    wait_for(lambda: are_gone(pids), 10)


@pytest.mark.slow
def test_a_slow_call_is_a_mistake_and_a_dead_server_an_outage_after_which_it_starts_again():
    with started({"mcp": McpServer(SERVER, timeout=2)}) as env:
        assert run(env, "wait") == Result("Error: it took more than 2 s.", failed=True)
        pids = run(env, "spawn").text.split()
        with pytest.raises(ToolOutage, match="The MCP server is lost"):
            run(env, "die")
        assert run(env, "add", a=1, b=2) == Result("3")
        assert are_gone(pids)


@pytest.mark.slow
def test_nothing_outlives_a_trainer_that_is_killed():
    program = (
        "import time; from tests.components.tools.test_mcp import *\n"
        "with started({'mcp': McpServer(SERVER)}) as env: print(run(env, 'spawn').text, flush=True); time.sleep(600)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, cwd=Path(__file__).parents[3]
    ) as own:
        pids = own.stdout.readline().split()
        family = [process.pid for process in psutil.Process(own.pid).children(recursive=True)]
        own.kill()
    assert len(pids) == 2
    wait_for(lambda: are_gone([*pids, *family]), 10)


@pytest.mark.slow
def test_over_http_with_a_bearer_token(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, number = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", listener.fileno()
        server = subprocess.Popen([*SERVER, str(number)], pass_fds=[number])
    try:
        monkeypatch.setenv("KEY", "wrong")
        with pytest.raises(RunError, match="cannot be reached"), started({"m": McpServer(url=url, api_key_env="KEY")}):
            pass
        monkeypatch.setenv("KEY", "open-sesame")
        with started({"mcp": McpServer(url=url, api_key_env="KEY")}) as env:
            assert run(env, "add", a=1, b=2) == Result("3")
            for tool in ("die", "add"):
                with pytest.raises(ToolOutage):
                    run(env, tool)
    finally:
        server.kill()
        server.wait()


@pytest.mark.parametrize(
    ("program", "seconds", "words"),
    [
        ("raise SystemExit('no database')", 60, "no database"),
        pytest.param("import time; time.sleep(600)", 0.5, "did not answer in time", marks=pytest.mark.slow),
    ],
)
def test_a_server_that_does_not_start_stops_the_run_with_its_last_words(program, seconds, words):
    before, server = psutil.Process().children(), McpServer([sys.executable, "-c", program], start_timeout=seconds)
    with pytest.raises(RunError, match=words), started({"mcp": server}):
        pass
    assert set(psutil.Process().children()) <= set(before)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "either"),
        ({"url": "example.invalid/mcp"}, "http://"),
        ({"url": "https://me:hush@example.invalid/mcp"}, "holds a secret"),
        ({"url": "https://example.invalid/mcp?api_key=hush"}, "holds a secret"),
        ({"command": "server", "variables": ["KEY=hush"]}, "names of variables"),
        ({"command": "server", "variables": ["hush"]}, "is not set"),
        ({"command": "no-such-server --flag"}, "no-such-server is not found"),
    ],
)
def test_bad_settings_are_refused_before_anything_starts(settings, words):
    with pytest.raises(ConfigError, match=words) as error:
        McpServer(**settings).check([])
    assert "hush" not in str(error.value)
