import json
import re
import shlex
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.runs.folder import RunFolder
from tests.components.tools.playing import PLAIN, play
from tests.runs import command
from tests.sandbox import needs_sandbox
from tests.test_docs import ROOT, block

SHORT = ("model=tiny", "steps=2", "batch.prompts=2", "batch.samples=2", "eval.every=0", "hardware=cpu")
SHORT += ("hardware.precision=float32", "tracking.enabled=false", "run_dir=run")


@pytest.mark.parametrize("env", ["calculator", "search_qa", pytest.param("python_maths", marks=needs_sandbox)])
def test_a_ready_environment_trains(project, env):
    """The tiny model is never right, so a shaper gives it a gradient."""
    assert command(f"env={env}", *SHORT, "shaper=[cosine_length]") == 0
    for line in RunFolder(project / "run").metrics()[-2:]:
        assert line["optim/grad_norm"] > 0
        assert line["policy/gap"] < 1e-4
        assert (line["score/errors"], line["env/invalid"] > 0) == (0, True)


@pytest.mark.parametrize("env", ["calculator", "search_qa", pytest.param("python_maths", marks=needs_sandbox)])
def test_a_policy_that_follows_the_examples_is_rewarded(env):
    job = check(compose([f"env={env}"]).config)
    task = next(each for each in job.data.load().train if each.category != "two_hops")
    asked = re.search(r"\d+ \* \d+|[A-Z]\w+ [A-Z]\w+", task.prompt)[0]
    script = {
        "calculator": [f"<calculator>{asked}</calculator>", f" The answer is {task.answer}."],
        "python_maths": [f"<python>print({asked})</python>", rf" The answer is \boxed{{{task.answer}}}."],
        "search_qa": [f"<think>Hm.</think><search>{asked}</search>", f"<answer>{task.answer}</answer>"],
    }[env]
    job.env.start(PLAIN)
    (episode,) = play(job.env, script, task=task)
    assert task.answer in episode.exchanges[0].observed.split("Doc 2")[0]
    assert all(each.valid for each in episode.exchanges)
    with closing(job.reward):
        assert job.reward.score([episode])[0].reward == 1


def test_the_guides_own_tools_train_and_answer(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    Path("mine.py").write_text(block("tools.md", "python"))
    assert command(*shlex.split(block("tools.md", "bash").replace("\\\n", ""))[2:], *SHORT) == 0
    env = check(RunFolder(project / "run").config()).env
    env.start(PLAIN)
    calls = [("weather", {"city": "Oslo"}), ("notes", {"text": "a"}), ("notes", {"text": "b"})]
    step = env.step("".join(f"<tool_call>{json.dumps({'name': n, 'arguments': a})}</tool_call>" for n, a in calls))
    assert [message["content"] for message in step.observation] == ['{"celsius":4}', '["a"]', '["a","b"]']
    del sys.modules["mine"]


@pytest.mark.slow
def test_checking_a_config_with_every_tool_imports_nothing_heavy(project):
    Path("docs.txt").write_text("A text.")
    words = ["env=tools", "env/tools=[python,calculator,search,mcp]", "env.tools.search.path=."]
    program = (
        "import sys; from orchestrator.config.compose import compose; from orchestrator.config.job import check\n"
        f"print(len(check(compose({[*words, 'env.tools.mcp.command=absent']}).config).env.toolbox.toolsets))\n"
        "print({'torch', 'transformers', 'bm25s', 'mcp', 'scipy', 'pyarrow'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", program], env={"PYTHONPATH": ROOT}, capture_output=True, text=True)
    assert done.stdout.split() == ["4", "set()"], done.stderr
