"""`resume DIR`: go on with a run, a grid or a study."""

import dataclasses
from pathlib import Path

from orchestrator.commands._arguments import Parser
from orchestrator.config.compose import compose
from orchestrator.config.targets import allow_imports_from
from orchestrator.launch import launch
from orchestrator.runs.folder import RunFolder
from orchestrator.sweeps.reading import amended
from orchestrator.sweeps.request import Request
from orchestrator.sweeps.start import start


def main(arguments: list[str]) -> int:
    parser = Parser("resume", "Go on with a run, a grid or a study. Jobs that are still in the queue are followed.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("overrides", nargs="*", help="such as steps=200, hardware=ddp or sweep.trials=40")
    parser.add_argument("-cd", "--config-dir", type=Path, action="append", default=[], help="your own config groups")
    parser.add_argument("--new-code", action="store_true", help="replace the folder's snapshot of code and configs")
    options = parser.parse_intermixed_args(arguments)
    root = options.folder.absolute()
    if not RunFolder(root).exists() and (request := Request.stored_in(root)):
        return start(amended(request, options.overrides), root, new_code=options.new_code)
    folder = RunFolder.open(options.folder)
    record = folder.record()
    allow_imports_from(Path(record["working_dir"]))
    composed = compose(options.overrides, options.config_dir, folder.path / "config.yaml")
    composed = dataclasses.replace(composed, overrides=[*record["overrides"], *options.overrides])
    return launch(composed, record["kind"], folder.path, new_code=options.new_code)
