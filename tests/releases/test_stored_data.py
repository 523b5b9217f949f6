"""Runs that 0.1.0 stored go on with the tasks that they began with, though today's readers would give others.

The archive holds two steps of each, made by 0.1.0 with a model of one narrow layer:

| run | its data |
|---|---|
| prices | a CSV file with semicolons, decimal commas, a cell of `########` and a row of totals |
| windows | a Windows-1252 file with no `data.encoding`, and a UTF-8 validation file that repeats a row |
| objects | Parquet whose answers are objects with different fields |
| chats | SFT on conversations with reasoning, some of them over 256 tokens |
| alpaca | SFT with `data.prompt_column=instruction`, which left out the `input` |
"""

import shutil
import tarfile
from pathlib import Path

import pytest

from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import RunFolder, Status
from tests.releases.record import PLACEHOLDER, relocate
from tests.runs import command


@pytest.fixture(autouse=True)
def stored(project):
    with tarfile.open(Path(__file__).parent / "0.1.0" / "data.tar.xz") as archive:
        archive.extractall(project, filter="data")
    relocate(project, PLACEHOLDER, str(project))


def drawn(run):
    return [(line["step"], line["task_id"], line["prompt"]) for line in read_lines(run.rollouts_file)]


@pytest.mark.parametrize("name", ["prices", "windows", "objects", "chats", "alpaca"])
def test_its_second_step_draws_the_tasks_that_it_drew_then(project, name):
    run = RunFolder(project / name)
    then = drawn(run)
    shutil.rmtree(run.path / "checkpoints" / "step_000002")
    run.set_status(Status.STOPPED)
    assert command("resume", name, "steps=3") == 0
    now = drawn(run)
    # A reply over 256 tokens was drawn then too, but left out.
    assert {each for each in then if each[0] == 2} <= set(now) and {step for step, _, _ in now} == {1, 2, 3}
    if name != "chats":
        assert now[: len(then)] == then


def test_an_edit_to_its_file_is_still_refused(project, capsys):
    file = project / "windows.csv"
    file.write_bytes(file.read_bytes().replace(b",12\n", b",13\n"))
    assert command("resume", "windows", "steps=3") != 0
    assert "data has changed" in " ".join(capsys.readouterr().err.split())


def test_it_also_goes_on_once_its_file_is_saved_as_utf8(project):
    file = project / "windows.csv"
    file.write_bytes(file.read_bytes().decode("cp1252").encode())
    assert command("resume", "windows", "steps=3") == 0
