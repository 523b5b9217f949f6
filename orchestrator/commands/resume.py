"""`resume DIR`: go on from the last checkpoint."""

import dataclasses
from pathlib import Path

from orchestrator.commands._arguments import Parser
from orchestrator.config.compose import compose
from orchestrator.config.targets import allow_imports_from
from orchestrator.launch import launch
from orchestrator.runs.folder import RunFolder


def main(arguments: list[str]) -> int:
    parser = Parser("resume", "Go on from the last checkpoint.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("overrides", nargs="*", help="such as steps=200 or hardware=ddp")
    parser.add_argument("-cd", "--config-dir", type=Path, action="append", default=[], help="your own config groups")
    options = parser.parse_intermixed_args(arguments)
    folder = RunFolder.open(options.folder)
    record = folder.record()
    allow_imports_from(Path(record["working_dir"]))
    composed = compose(options.overrides, options.config_dir, folder.path / "config.yaml")
    composed = dataclasses.replace(composed, overrides=[*record["overrides"], *options.overrides])
    return launch(composed, record["kind"], folder.path)
