"""`resume DIR`: go on with a run, a grid or a study."""

import dataclasses
from pathlib import Path

from orchestrator.commands._arguments import Parser
from orchestrator.config.compose import compose
from orchestrator.config.overrides import key_of
from orchestrator.config.targets import allow_imports_from
from orchestrator.keys import flatten, with_values
from orchestrator.launch import launch
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.moving import Move
from orchestrator.runs.secrets import Secrets
from orchestrator.sweeps.consistency import move_of
from orchestrator.sweeps.spec.command_line import amended
from orchestrator.sweeps.spec.request import Request
from orchestrator.sweeps.start import start


def main(arguments: list[str]) -> int:
    parser = Parser("resume", "Go on with a run, a grid or a study. Jobs that are still in the queue are followed.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("overrides", nargs="*", help="such as steps=200, hardware=ddp or sweep.trials=40")
    parser.add_argument("-cd", "--config-dir", type=Path, action="append", default=[], help="your own config groups")
    parser.add_argument("--new-code", action="store_true", help="go on with your code as it is now")
    options = parser.parse_intermixed_args(arguments)
    root = options.folder.absolute()
    if not RunFolder(root).exists() and (request := Request.stored_in(root)):
        request = request.moved(move_of(root, request))
        return start(amended(request, options.overrides), root, new_code=options.new_code)
    folder = RunFolder.open(options.folder)
    record = folder.record()
    move = Move.found(folder.path, record, folder.config())
    allow_imports_from(move.project)
    composed = compose(options.overrides, options.config_dir, folder.path / "config.yaml")
    typed = {key_of(word) for word in options.overrides}
    config = with_values(move.config(composed.config), {k: v for k, v in flatten(composed.config) if k in typed})
    overrides = [*Secrets({}).hide_in(record["overrides"]), *options.overrides]
    composed = dataclasses.replace(composed, config=config, overrides=overrides, working_dir=move.project)
    return launch(composed, record["kind"], folder.path, new_code=options.new_code)
