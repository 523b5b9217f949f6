"""Baton as users get it. Its dependencies come from this environment, so that nothing large is fetched."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FROM_PYTHON = """
import baton, mine
run = baton.train("steps=2", "tracking.enabled=false", model="tiny", data="toy", reward=mine.score)
print(run.status, run.metrics[-1]["step"])
"""


def run(*words, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    ended = subprocess.run(list(map(str, words)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def wheel(source):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
    return next(source.glob("dist/*.whl"))


def git_url(source):
    run("git", "init", "--quiet", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-qm", "Test", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, pytest.param(git_url, marks=pytest.mark.slow)])
@pytest.mark.integration
def test_it_trains_outside_the_checkout_beside_the_users_own_components(tmp_path, package):
    unneeded = shutil.ignore_patterns(".venv*", ".git", ".*_cache", "outputs", "__pycache__", "dist")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=unneeded)
    python = tmp_path / "env" / "bin" / "python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env", cwd=tmp_path)
    # A folder named in a .pth file does not have its own .pth files read, so the checkout stays out of reach.
    (next(tmp_path.glob("env/lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    options = ("--no-deps", "--no-build-isolation", "--ignore-installed")
    run(python, "-m", "pip", "install", *options, package(source), cwd=tmp_path)
    shutil.rmtree(source)

    project = tmp_path / "project"
    (project / "components").mkdir(parents=True)
    (project / "components" / "__init__.py").write_text("raise SystemExit('the wrong components')")
    (project / "mine.py").write_text("import baton\ndef score(response):\n    return baton.Score(len(response))")
    (project / "script.py").write_text("import baton, components; print(components.__file__)")
    assert run(python, "script.py", cwd=project).startswith(str(tmp_path / "env"))
    settings = ("steps=2", "reward._target_=mine.score", "run_dir=run", "tracking.enabled=false")
    run(python.with_name("baton"), "model=tiny", "data=toy", *settings, cwd=project)
    assert json.loads((project / "run" / "run.json").read_text())["status"] == "finished"
    assert (project / "run" / "model" / "model.safetensors").exists()
    (project / "train.py").write_text(FROM_PYTHON)
    assert run(python, "train.py", cwd=project).splitlines()[-1] == "finished 2"
    assert not list(tmp_path.glob("env/lib/*/site-packages/conf"))
