"""A run is what it holds and what it reads, wherever that lies: it can be moved and copied, and a change is noticed."""

import errno
import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from components.errors import RunError
from orchestrator.controller.savable import load_safely, require_savable
from orchestrator.runs import locks
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.own_code import own_code
from tests.runs import QUICK, assert_same_run, command, train

pytestmark = pytest.mark.usefixtures("project")
SHORT = ("steps=2", "eval.every=0", "guard.check_reward=0")
ON_FILE = ("data=file", "data.path=tasks.csv", "sampling.max_tokens=4")
OWN = ("reward=custom", "reward._target_=own_level.score", "verifier=exact")


def write_project(folder, level=1):
    folder.mkdir(exist_ok=True)
    (folder / "tasks.csv").write_text("prompt,answer\n" + "".join(f"say {n},{n}\n" for n in range(30)))
    (folder / "own_level.py").write_text("from own_helper import LEVEL\n\ndef score(response):\n    return LEVEL\n")
    (folder / "own_helper.py").write_text(f"LEVEL = {level}\n")


@pytest.fixture
def fresh_command(monkeypatch):
    """Runs a command in a folder, as a new process would: without the modules that an earlier one imported."""
    clean = [*sys.path]
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        sys.path[:] = clean
        for name in ("own_level", "own_helper"):
            sys.modules.pop(name, None)

    def run(folder, *words):
        forget()
        monkeypatch.chdir(folder)
        return command(*words)

    yield run
    forget()


def files_of(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file() and file.stat().st_size}


def test_a_copied_run_neither_deletes_nor_loads_the_originals_checkpoints(project):
    settings = ("checkpoint.dir=scratch", "checkpoint.keep_best=false", "eval.every=0")
    original = train(project / "a", *settings)
    early, late = (RunFolder(shutil.copytree(original.path, project / name, symlinks=True)) for name in "bc")
    assert command("resume", early.path, "steps=8") == 0
    assert (Checkpoints(original).steps(), Checkpoints(early).steps()) == ([2, 4], [6, 8])

    home = Checkpoints(original).root.resolve()
    original = RunFolder(original.path.rename(project / "renamed"))
    assert command("resume", original.path, "steps=6") == 0
    assert Checkpoints(original).root.resolve() == home
    assert (Checkpoints(original).steps(), Checkpoints(late).steps()) == ([4, 6], [4])
    assert command("resume", late.path, "steps=8") == 0
    assert_same_run(late, early)
    assert [line["step"] for line in late.metrics()] == list(range(9)) and Checkpoints(original).steps() == [4, 6]


def test_a_change_of_code_is_named_needs_a_flag_and_is_recorded_at_its_step(project, fresh_command, capsys):
    write_project(project)
    words, run = (*QUICK, *SHORT, *OWN, "run_dir=run"), RunFolder(project / "run")
    assert fresh_command(project, *words) == 0
    write_project(project, level=2)
    before = files_of(run.path)
    for again in (("resume", "run", "steps=3"), (*words, "steps=3")):
        assert fresh_command(project, *again) == 1
        assert "own_helper.py" in (error := capsys.readouterr().err) and "--new-code" in error
    assert files_of(run.path) == before
    assert fresh_command(project, "resume", "run", "steps=3", "--new-code") == 0
    assert fresh_command(project, "resume", "run", "steps=4") == 0
    assert run.record()["code_changes"] == [{"step": 2, "files": ["own_helper.py"]}]
    assert [line["reward/mean"] for line in run.metrics()[1:]] == [1, 1, 2, 2]


def test_a_copied_project_uses_its_own_code_and_a_moved_one_its_own_files(project, fresh_command, capsys):
    write_project(first := project / "first")
    words = (*QUICK, *SHORT, *OWN, *ON_FILE, "checkpoint.dir=scratch", "run_dir=outputs/run")
    assert fresh_command(first, *words) == 0
    write_project(copy := shutil.copytree(first, project / "copy", symlinks=True), level=5)
    untouched = files_of(first)
    assert fresh_command(first, "resume", copy / "outputs/run", "steps=3", "--new-code") == 0
    assert RunFolder(copy / "outputs/run").metrics()[-1]["reward/mean"] == 5 and files_of(first) == untouched

    moved = first.rename(project / "moved")
    assert fresh_command(project, "resume", "moved/outputs/run", "steps=3") == 0
    again = moved.rename(project / "again")
    assert fresh_command(again, *words, "steps=4") == 0
    elsewhere = (again / "tasks.csv").rename(project / "renamed.csv")
    assert fresh_command(again, "resume", "outputs/run", "steps=5", f"data.path={elsewhere}") == 0
    assert [line["reward/mean"] for line in RunFolder(again / "outputs/run").metrics()[1:]] == [1] * 5

    (again / "other.csv").write_text(elsewhere.read_text().replace("say 7,7", "say 7,8"))
    assert fresh_command(again, "resume", "outputs/run", "data.path=other.csv") == 1
    assert "The data has changed" in capsys.readouterr().err


@pytest.mark.parametrize("setting", ["model.lora.rank=4", "algo.beta=0.1"])
def test_a_starting_model_and_a_template_count_by_content(project, saved_model, capsys, setting):
    shutil.copytree(saved_model("llama"), "start")
    Path("chat.jinja").write_text("{{ messages[-1].content }}")
    run = train(project / "run", *SHORT, "model.path=start", "model.chat_template=chat.jinja", setting)
    Path("start").rename("later")
    assert command("resume", "run", "steps=3", "model.path=later") == 0
    Path("chat.jinja").write_text("Q: {{ messages[-1].content }}")
    assert command("resume", "run", "steps=4") == 1
    assert "model.chat_template" in capsys.readouterr().err and run.metrics()[-1]["step"] == 3


def test_a_resume_that_the_trainer_refuses_changes_nothing(project, capsys):
    run = train(project / "run", *SHORT)
    for file in run.path.glob("checkpoints/*/state.pt"):
        file.write_bytes(b"torn")
    before = files_of(run.path)
    assert command("resume", "run", "steps=6") == 1
    assert "damaged" in capsys.readouterr().err
    assert files_of(run.path) == before and run.status()[0] == "finished"


def test_own_code_follows_imports_within_the_project_alone(project):
    sources = {
        "lab/__init__.py": "",
        "lab/reward.py": "import json, numpy, baton\ndef f():\n    from . import lazy\n    from .deep.maths import g",
        "lab/lazy.py": "import shared",
        "lab/deep/maths.py": "from ..lazy import x",
        "lab/unused.py": "",
        "shared.py": "not python (",
    }
    for name, text in sources.items():
        (project / name).parent.mkdir(exist_ok=True, parents=True)
        (project / name).write_text(text)
    config = {"reward": {"_target_": "lab.reward:f", "parts": [{"_target_": "numpy.mean"}]}}
    assert own_code(config, project).keys() == sources.keys() - {"lab/unused.py"}


def test_numpy_state_is_saved_and_resumed(project):
    Path("own_state.py").write_text(
        "import baton, numpy as np\n"
        "class Counting(baton.Curriculum):\n"
        "    seen = np.zeros(2, np.int32)\n"
        "    def draw(self, count):\n"
        "        self.seen = self.seen + 1\n"
        "        return self.tasks[self.seen[0] :][:count]\n"
        "    def state_dict(self):\n"
        "        return {'seen': self.seen, 'mean': np.float64(0.5), 'more': [np.bool_(True), np.array(['a'])]}\n"
        "    def load_state_dict(self, state):\n"
        "        self.seen = state['seen']\n"
    )
    run = train(project / "run", *SHORT, "curriculum._target_=own_state.Counting")
    assert command("resume", "run", "steps=3") == 0
    state = load_safely(Checkpoints(run).path(3) / "state.pt")["completed"]["states"]["curriculum"]
    assert (state["seen"].tolist(), state["seen"].dtype, type(state["mean"])) == ([3, 3], np.int32, np.float64)


@pytest.mark.parametrize("value", [object(), np.array([{}]), lambda: 0, iter([]), np.random.default_rng(0)])
def test_state_that_cannot_be_saved_is_named(value):
    with pytest.raises(RunError, match=r"state of curriculum cannot be saved: state_dict\(\)\['a'\]\[1\] is a"):
        require_savable({"reward": {}, "curriculum": {"fine": 1, "a": [0, value]}})


def test_unsavable_state_ends_the_run_before_its_first_step(project):
    assert train(project / "run", "reward._target_=tests.own_components.Unsavable", code=1).metrics() == []


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_flock_is_named_and_not_taken_for_held(project, monkeypatch, capsys, number):
    def flock(*arguments):
        raise OSError(number, "Function not implemented")

    (project / ".lock").touch()
    monkeypatch.setattr("fcntl.flock", flock)
    assert not RunFolder(project).is_held()
    assert command("doctor", "locks") == 1 and "has no `flock` locks" in capsys.readouterr().out
    train(project / "run", code=1)
    assert "has no `flock` locks" in capsys.readouterr().err and not (project / "run").exists()


def test_locks_that_hold_on_one_machine_are_named(project, monkeypatch, capsys):
    assert command("doctor", "locks") == 0
    mounts = [
        SimpleNamespace(mountpoint="/", opts="rw"),
        SimpleNamespace(mountpoint=str(project), opts="rw,localflock"),
    ]
    monkeypatch.setattr(locks.psutil, "disk_partitions", lambda all: mounts)
    assert locks.why_locks_are_local(project.parent) is None
    assert command("doctor", "locks") == 1 and "localflock" in capsys.readouterr().out
    train(project / "run", *SHORT)
    assert "localflock" in capsys.readouterr().err
    assert json.loads((project / "run/run.json").read_text())["status"] == "finished"


def test_a_project_file_that_is_named_like_a_library_stops_no_run(project):
    (project / "yaml.py").write_text("UNRELATED = True\n")
    (project / "reads_yaml.py").write_text(
        "import yaml\n\n\ndef length(response):\n    return len(yaml.dump(response))\n"
    )
    assert (
        train(project / "run", "reward._target_=reads_yaml.length", "steps=1", "eval.every=0").status()[0] == "finished"
    )
