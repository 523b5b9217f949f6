"""Every Baton command in the code blocks of the manual, and of each release's, run on the tiny model for two steps.

One that needs a GPU, a download or a server has its config checked instead, and one that never ends its flags.
"""

import os
import re
import runpy
import shlex
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from components.engines.vllm.spec import VllmSpec
from orchestrator.commands import COMMANDS
from orchestrator.config.overrides import key_of
from tests.runs import command, train
from tests.sample_files import make_sample_files

ROOT = Path(__file__).parents[1]
_ELSEWHERE = re.compile(
    r"qwen|smolvlm|135M |vllm|gsm8k|data=hub|hardware=(slurm|node)|OWNER|localhost|distilbert", re.I
)
_SMALL = {"steps": 2, "batch.prompts": 2, "batch.samples": 4, "eval.problems": 2, "tracking.enabled": "false"}
_SMALL |= {"sampling.max_tokens": 12, "hardware": "cpu"}
_PLACEHOLDERS = ("outputs/DIR", "RUN", "DIR", "MODEL", "LARGE", "SMALL", "SMALL_RUN")


def blocks(page):
    return re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.DOTALL)


def commands_of(page):
    lines = (
        line for kind, text in blocks(page) if kind in ("bash", "sh") for line in text.replace("\\\n", "").split("\n")
    )
    found = (re.match(r"\s*(?:python run\.py|baton) (.*)", line) for line in lines)
    return [shlex.split(each[1], comments=True) for each in found if each]


def as_tested(words):
    if words[0] in ("ui", "fetch") or "--watch" in words:
        return [words[0], "--help"]
    if words[0] == "selftest" and len(words) == 1:  # All of it has a test of its own.
        return [*words, "optimiser"]
    if words[0] == "-m" and "model=tiny" in words:  # On this machine, so that later commands find its runs.
        words = [word for word in words if not word.startswith("hardware")]
    if words[0] == "doctor":  # What else is broken depends on the machine.
        return [*words, "torch", "mlflow"]
    if words[0] in COMMANDS and words[0] not in ("eval", "profile"):
        return [re.sub(r"^steps=\d+", "steps=21", word) for word in words]
    if _ELSEWHERE.search(" ".join(words)) and "hardware.dry_run=true" not in words:
        return [*words, "--cfg", "job"]
    keys = set(map(key_of, words))
    small = [f"{key}={value}" for key, value in _SMALL.items() if key not in keys]
    small += [] if keys & {"model", "model.path", "recipe"} or "data=counting" in words else ["model=tiny"]
    return [*words, *small, *(["sweep.trials=2", "sweep.final_seeds=0"] if "sweep=rehearsal" in words else [])]


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if commands_of(page)]


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, id=page.name, marks=[] if page.name == "training.md" else pytest.mark.slow) for page in PAGES],
)
def test_the_pages_commands_run(page, project, monkeypatch, capsys):
    run_commands_of(page, project, monkeypatch, capsys)


def released_pages():
    for file in sorted(ROOT.glob("tests/releases/*/docs.tar.xz")):
        with tarfile.open(file) as archive:
            pages = {each.name: archive.extractfile(each).read().decode() for each in archive}
        for name, text in pages.items():
            if "python run.py" in text:
                yield pytest.param(text, id=f"{file.parent.name}/{name}")


@pytest.mark.slow
@pytest.mark.parametrize("text", list(released_pages()))
def test_the_commands_of_a_released_page_run_unchanged(text, project, monkeypatch, capsys):
    (page := project / "page.md").write_text(text)
    run_commands_of(page, project, monkeypatch, capsys)


def run_commands_of(page, project, monkeypatch, capsys):
    monkeypatch.setattr(VllmSpec, "check_installed", lambda self: None)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    make_sample_files()
    for named in filter(None, (re.match(r"# ([\w/]+\.(?:py|yaml))\b", text) for _, text in blocks(page))):
        Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
        Path(named[1]).write_text(named.string)
    for script in re.findall(r"^python (?!run\.py)(\w+\.py)$", page.read_text(), re.MULTILINE):
        runpy.run_path(script)
    if re.search(rf"\b({'|'.join(_PLACEHOLDERS)})\b", str(commands_of(page))):
        run = train(project / "first", "steps=20", "batch.prompts=1", "eval.every=20", "checkpoint.every=0")
        for name in _PLACEHOLDERS:
            shutil.copytree(run.path, name)
    for words in commands_of(page):
        capsys.readouterr()
        code, said = command(*(tested := as_tested(words))), capsys.readouterr()
        assert code == 0, f"{shlex.join(tested)}\n{said.out[-500:]}{said.err[-500:]}"
        assert "--help" not in tested or all(word in said.out for word in words if word.startswith("--"))
    sys.modules.pop("mine", None)
