"""The real sandboxes, against files and a listener that these tests set up."""

import gzip
import json
import os
import shutil
import socket
import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from components.data.file import File
from components.errors import DataError, RunError
from components.rewards.code import CodeReward
from components.sandbox import runner
from components.sandbox.backends import Bubblewrap
from components.sandbox.runner import Runner
from components.sandbox.spec import Sandbox
from components.types import Episode, Failure
from tests.plans import score, task
from tests.runs import wait_for

DOUBLE = task(tests=["assert f(1) == 2", "assert f(2) == 4"])
PRINTS = task(tests=[{"input": "1\n", "output": "2\n"}, {"input": "2\n", "output": "4"}])
RIGHT = "def f(x): return 2 * x\n"


@pytest.fixture(
    params=["bubblewrap", "bubblewrap in a user namespace", pytest.param("apptainer", marks=pytest.mark.slow)]
)
def backend(request, monkeypatch):
    name = request.param.split()[0]
    if not shutil.which({"bubblewrap": "bwrap"}.get(name, name)):
        pytest.skip(f"{name} is not installed")
    if "namespace" in request.param:  # What anyone but root gets.
        monkeypatch.setattr(runner, "_working_isolation", lambda *unused: Bubblewrap())
    return name


@pytest.fixture
def code():
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    with closing(CodeReward(sandbox=Sandbox(workers=2))) as reward:
        yield reward


def test_code_cannot_read_write_connect_or_see_a_secret(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "hunter2-hunter2")
    tmp_path.chmod(0o777)
    (tmp_path / "private.txt").write_text("hunter2-hunter2")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        source = f"""
import os, socket
for name, attempt in dict(
    read=lambda: open({str(tmp_path / "private.txt")!r}).read(),
    write=lambda: open({str(tmp_path / "new.txt")!r}, "w"),
    connect=lambda: socket.create_connection({listener.getsockname()!r}, 1),
    scratch=lambda: open("mine.txt", "w"),
).items():
    try:
        attempt()
        print(name)
    except OSError:
        pass
print("hunter2" in str(os.environ))
"""
        message = {"source": source, "inputs": [""]}
        assert Runner(Sandbox(backend)).run("script", message).replies == ["scratch\nFalse\n"]
        assert not (tmp_path / "new.txt").exists()
        # Without a sandbox the same attempts succeed, so they do test its isolation.
        assert Runner(Sandbox(unsandboxed=True)).run("script", message).replies == [
            "read\nwrite\nconnect\nscratch\nFalse\n"
        ]


GREEDY = {
    "time": "while True: pass",
    "processes": "import os, time\nfor _ in range(40):\n    os.fork() or time.sleep(60)\ntime.sleep(0.5)",
    "memory": "x = bytearray(400 << 20)",
    "memory together": "import os, time\nos.fork(); os.fork()\nx = b'x' * (90 << 20)\ntime.sleep(1)",
    "output": "while True: print('x' * 1000)",
    "disk": "import time\nfor n in range(8):\n    open(str(n), 'wb').write(b'x' * (3 << 20))\ntime.sleep(0.3)",
}


def test_passing_any_limit_is_a_wrong_answer_and_leaves_nothing(backend):
    before = set(psutil.Process().children(recursive=True))
    limits = Sandbox(backend, timeout=2, memory_mb=200, processes=8, disk_mb=4, output_kb=64, workers=3)
    responses = [f"{text}\n{RIGHT}" for text in GREEDY.values()] + [RIGHT]
    *greedy, modest = CodeReward(sandbox=limits).score([Episode(DOUBLE, response=text) for text in responses])
    assert {name: (each.reward, each.correct) for name, each in zip(GREEDY, greedy, strict=True)} == dict.fromkeys(
        GREEDY, (0.0, False)
    )
    assert greedy[0].failure == Failure.TIMEOUT
    assert modest.reward == 1
    assert set(psutil.Process().children(recursive=True)) <= before


def test_nothing_outlives_a_trainer_that_is_killed(backend):
    mark = uuid.uuid4().hex
    source = (
        f"import os, sys\nos.setsid()\nos.execv(sys.executable, ['p', '-c', 'import time; time.sleep(99)', '{mark}'])"
    )
    program = (
        "import sys\nfrom components.sandbox.runner import *\n"
        f"Runner(Sandbox({backend!r}, timeout=60)).run('script', dict(source=sys.stdin.read(), inputs=['']))"
    )

    def running():
        return [each for each in psutil.process_iter(["cmdline"]) if mark in (each.info["cmdline"] or ())]

    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, text=True) as trainer:
        trainer.stdin.write(source)
        trainer.stdin.close()
        wait_for(running, 30)
        trainer.kill()
    wait_for(lambda: not running(), 10)


def test_without_a_sandbox_code_is_refused_unless_the_key_is_set(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RunError, match=r"(?s)bwrap: not installed.*apt install bubblewrap.*unsandboxed=true"):
        CodeReward().check([DOUBLE])
    assert score(CodeReward(sandbox=Sandbox(unsandboxed=True)), RIGHT, DOUBLE).reward == 1


@pytest.mark.parametrize(
    ("response", "of", "reward"),
    [
        (f"Here:\n```python\n{RIGHT}```", DOUBLE, 1),
        (f"<think>```python\n{RIGHT}```</think>No idea.", DOUBLE, 0),
        ("def f(x): return 2", DOUBLE, 0.5),
        ("import sys\nsys.exit(0)", DOUBLE, 0),
        ("import os\ndef f(x): os._exit(0)", DOUBLE, 0),
        ("def f(x): print('passed\\ntrue\\ntrue\\n')", DOUBLE, 0),
        ("class Any:\n  def __eq__(self, other): return True\ndef f(x): return Any()", DOUBLE, 0),
        ("class Any(int):\n  def __eq__(self, other): return True\ndef f(x): return Any()", DOUBLE, 0),
        ("abs = lambda x: 0\ndef f(x): return 9", task(tests=["assert abs(f(1) - 2) < 1"]), 0),
        ("def f(x): return object()", task(tests=["assert f(1)"]), 0),
        (
            "import os\ndef f(x): os._exit(1)",
            task(tests=["try: f(1)\nexcept BaseException: pass\nelse: assert False"]),
            0,
        ),
        ("def f(x): x.sort()", task(test_list=["a = [2, 1]; f(a); assert a == [1, 2]"]), 1),
        ("def f(): raise KeyError", task(tests=["try: f()\nexcept KeyError: pass\nelse: assert False"]), 1),
        ("def f(x): return x", task(tests=["v = {1: (2**99, {b'a'}), 'b': [0.5, None]}; assert f(v) == v"]), 1),
        ("class Solution:\n  def f(self, x): yield x", task(tests=["assert list(Solution().f(1)) == [1]"]), 1),
        (RIGHT, task(input_output='{"fn_name": "f", "inputs": [[1], [2]], "outputs": [[2], 4]}'), 1),
        ("print(2 * int(input()), ' ')", PRINTS, 1),
        ("print(2)\nexit()", PRINTS, 0.5),
        ("print(2 * int(input()))\nraise ValueError", PRINTS, 0),
        ("print('passed')", PRINTS, 0),
        ("import os\nprint(2 * int(os.read(0, os.fstat(0).st_size)))", PRINTS, 1),
        ("import atexit\natexit.register(print, 2 * int(input()))", PRINTS, 1),
        (f"Here it is: ```python\n{RIGHT}```\nDone", DOUBLE, 1),
        (f"<answer>```python\n{RIGHT.strip()}```</answer>", DOUBLE, 1),
        (f"import dataclasses as d\n@d.dataclass\nclass N:\n  n: 'N'\n{RIGHT}", DOUBLE, 1),
        ("class N:\n  v = 1", task(test_setup_code="root = N()", test_list=["assert root.v == 1"]), 1),
        ("def sum(a, b): return a + b", task(code="def sum(a, b): ...", test_list=["assert sum(1, 2) == 3"]), 1),
    ],
)
def test_only_passing_the_tests_earns(code, response, of, reward):
    found = score(code, response, of)
    assert (found.reward, found.correct) == (reward, reward == 1)


def test_all_or_nothing_has_no_partial_credit(code):
    assert score(CodeReward(all_or_nothing=True), "def f(x): return 2", DOUBLE).reward == 0


@pytest.mark.parametrize("tests", [None, [], ["f(1) == 2"], "def check(f): assert f(1)", ["assert ("], "[oops"])
def test_tests_that_could_not_fail_or_run_are_named(code, tests):
    with pytest.raises(DataError, match="row t: "):
        code.check([task(tests=tests)])


@pytest.mark.parametrize("every", [8, pytest.param(1, marks=pytest.mark.slow)])
def test_humaneval_passes_with_its_solutions_and_fails_without(code, tmp_path, every):
    source = Path(os.environ.get("BATON_TEST_DATA", ""), "humaneval", "HumanEval.jsonl.gz")
    if not source.is_file():
        pytest.skip("BATON_TEST_DATA has no humaneval")
    rows = gzip.decompress(source.read_bytes()).splitlines()
    (tmp_path / "all.jsonl").write_bytes(b"\n".join(rows[::every]))
    tasks = File(str(tmp_path / "all.jsonl"), validation_size=0, test_size=0).load().train
    assert [each.columns["task_id"] for each in tasks] == [json.loads(row)["task_id"] for row in rows[::every]]
    code.check(tasks)
    for respond, passes in ((lambda each: each.solution, True), (lambda each: "    pass\n", False)):
        scores = code.score([Episode(each, response=respond(each)) for each in tasks])
        assert [each.origin for each, found in zip(tasks, scores, strict=True) if found.correct is not passes] == []
