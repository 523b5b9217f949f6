"""Writes a report to files: the HTML page, `comparison.json`, and each table and figure."""

import base64
from contextlib import suppress
from pathlib import Path

import jinja2

from components.errors import RunError
from orchestrator.console import counted
from orchestrator.reports.figures import Figure, render
from orchestrator.reports.report import Report
from orchestrator.reports.sections.base import Conversation, SideBySide
from orchestrator.reports.tables import Table, as_csv, as_latex, cell_parts
from orchestrator.runs.files import read_json, write_atomically, write_json

PAGE = "report.html"
_FOLDERS = ("tables", "figures")


def write_report(report: Report, folder: Path, figure_format: str = "svg") -> None:
    for name in _FOLDERS:
        (folder / name).mkdir(parents=True, exist_ok=True)
    files: dict[str, bytes] = {}
    images = {}
    for block in (block for section in report.sections for block in section.blocks):
        if isinstance(block, Table):
            files[f"tables/{block.name}.csv"] = _encoded(as_csv(block))
            files[f"tables/{block.name}.tex"] = _encoded(as_latex(block))
        elif isinstance(block, Figure):
            drawn = render(block, sorted({"svg", figure_format}))
            files[f"figures/{block.name}.{figure_format}"] = drawn[figure_format]
            images[block.name] = base64.b64encode(drawn["svg"]).decode()
    if report.answers.rows:
        files["tables/answers.csv"] = _encoded(as_csv(report.answers))
    _remove_earlier_files(folder)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    write_atomically(folder / PAGE, _page(report, images))
    write_json(folder / "comparison.json", report.summary() | {"files": sorted(files)})


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _remove_earlier_files(folder: Path) -> None:
    """Deletes the tables and figures of an earlier comparison, and leaves the user's own files alone."""
    with suppress(OSError, RunError):
        earlier = read_json(folder / "comparison.json").get("files", [])
        for file in (file for name in _FOLDERS for file in (folder / name).iterdir()):
            if file.relative_to(folder).as_posix() in earlier:
                file.unlink()


def _page(report: Report, images: dict[str, str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell_parts": cell_parts, "counted": counted}
    environment.tests |= {
        "table": lambda block: isinstance(block, Table),
        "figure": lambda block: isinstance(block, Figure),
        "conversation": lambda block: isinstance(block, Conversation),
        "problem": lambda block: isinstance(block, SideBySide),
    }
    return environment.get_template("report.html").render(report=report, images=images)
