"""`doctor` and `completion`."""

import os
import re
import shutil
import socket
import subprocess

import pytest

from tests.runs import command
from tests.sandbox import needs_sandbox


def findings(capsys):
    return {name: (state, words) for name, state, words in re.findall(r"(\w+) +(\w+) +(.*)", capsys.readouterr().out)}


def test_what_is_missing_is_optional_and_says_how_to_get_it(project, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(project))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    assert command("doctor", "torch", "gpu", "slurm", "sandbox", "mlflow") == 0
    found = findings(capsys)
    assert [state for state, _ in found.values()] == ["ok", "absent", "absent", "absent", "ok"]
    assert "apt install bubblewrap" in found["sandbox"][1] and not list(project.iterdir())


def test_what_is_there_and_does_not_work_is_broken(project, monkeypatch, capsys):
    for tool in ("sbatch", "squeue", "bwrap"):
        (project / tool).write_text("#!/bin/sh\necho out of order >&2; exit 1\n")
        (project / tool).chmod(0o755)
    monkeypatch.setenv("PATH", str(project))
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{unheard.getsockname()[1]}")
        assert command("doctor", "slurm", "sandbox", "mlflow") == 1
    found = findings(capsys)
    assert [state for state, _ in found.values()] == ["broken"] * 3
    assert "out of order" in found["slurm"][1] and "secret" not in found["mlflow"][1]


@needs_sandbox
def test_a_working_sandbox_is_found(capsys):
    assert command("doctor", "sandbox") == 0
    assert findings(capsys) == {"sandbox": ("ok", "bwrap")}


def test_bash_completes_commands_keys_and_choices(capsys):
    assert command("completion") == 0
    script = capsys.readouterr().out

    def offered(line):
        state = f"COMP_LINE='{line}' COMP_POINT={len(line)} COMP_CWORD={line.count(' ')} COMP_WORDBREAKS=' ='"
        program = f'{script}\n{state}\n_baton; echo "${{COMPREPLY[@]}}"'
        return subprocess.run(["bash", "-c", program], capture_output=True, text=True, check=True).stdout.split()

    assert offered("baton comp") == ["compare", "completion"]
    assert offered("baton seed=1 batch.p") == ["batch.prompts="]
    assert offered("baton algo=da") == ["dapo"]
    assert offered("baton data.path=pr") == []


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
@pytest.mark.parametrize(
    ("typed", "ran"),
    [
        ("doc\t", "doctor"),
        ("seed=1 batch.p\t4", "seed=1 batch.prompts=4"),
        ("algo=da\tseed=1", "algo=dapo seed=1"),
        ("data.path=scr\t", "data.path=script"),
    ],
)
def test_so_does_zsh_on_a_terminal(project, capsys, typed, ran):
    assert command("completion") == 0
    (project / "script").write_text(capsys.readouterr().out)
    (project / ".zshrc").write_text('source script; baton() { print -r -- "$@" > ran; exit }')
    ours, theirs = os.openpty()
    environment = os.environ | {"ZDOTDIR": str(project), "TERM": "dumb"}
    with os.fdopen(ours, "wb", buffering=0) as keyboard, os.fdopen(theirs, "rb") as terminal:
        keyboard.write(f"baton {typed}\n".encode())
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        subprocess.run(["zsh", "-d", "-i"], **streams, env=environment, start_new_session=True, timeout=60, check=True)
    assert (project / "ran").read_text().strip() == ran
