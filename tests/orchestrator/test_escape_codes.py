"""Escape codes in users' and models' text are shown, and never obeyed."""

import subprocess
import sys

import pytest
from rich.table import Table as PrintedTable
from rich.text import Text

from orchestrator.console import columns, console, warn
from orchestrator.printable import printable
from orchestrator.reports.tables import Table, as_latex
from orchestrator.runs.folder import RunFolder, Status
from tests.orchestrator.reports.made_up import write_run
from tests.runs import command

CODES = "a\x1b]0;title\x07\x1b[2J\x9b31m\x00\x7fz"


def assert_inert(text):
    assert "x1b" in text and all(character.isprintable() or character == "\n" for character in text)


def test_controls_are_spelled_out_and_the_rest_stays():
    assert printable("\x1b[2J\rgone\x9b") == r"\x1b[2J\x0dgone\x9b"
    assert printable("é 漢\t\u200d\r\n") == "é 漢\t\u200d\n"


def test_all_that_the_console_prints(capsys):
    table = PrintedTable("header", box=None)
    table.add_row(CODES)
    for shown in (CODES, Text(CODES), table):
        console().print(shown)
        assert_inert(capsys.readouterr().out)
    warn(CODES)
    assert_inert(capsys.readouterr().err)
    assert_inert(columns([[CODES, "x"]]))


def test_the_consoles_own_colours_stay(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    warn("\x1b[2J")
    assert capsys.readouterr().err == "\x1b[33mWarning: \\x1b[2J\x1b[0m\n"


def test_latex():
    assert_inert(as_latex(Table("t", "", [CODES], [[CODES]])))


@pytest.mark.parametrize(
    "ending", ["raise DataError(text)", "raise KeyError from ValueError(text)", "LOG.warning(text)"]
)
def test_errors_tracebacks_and_warnings(ending):
    program = f"""
from components.errors import DataError
from components.utils.notices import LOG
from orchestrator.exits import run_plainly
text = {CODES!r}
def program():
    {ending}
run_plainly(program)
"""
    assert_inert(subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr)


def test_the_status_of_a_run_that_failed_on_such_text(project, capsys):
    write_run(project / "run", 0.5)
    RunFolder(project / "run").set_status(Status.FAILED, CODES)
    assert command("status", "run") == 0
    assert_inert(capsys.readouterr().out)
