"""`list [GROUP]`: every choice, one line each."""

from pathlib import Path

from components.errors import ConfigError, did_you_mean
from orchestrator.commands._arguments import Parser
from orchestrator.config import catalogue
from orchestrator.console import columns
from orchestrator.sweeps.reading import ready_sweeps


def main(arguments: list[str]) -> int:
    parser = Parser("list", "Show every choice of every config group.")
    parser.add_argument("group", metavar="GROUP", nargs="?", help="such as algo or algo/loss")
    parser.add_argument("-cd", "--config-dir", type=Path, action="append", default=[], help="your own config groups")
    options = parser.parse_args(arguments)
    groups = catalogue.groups(options.config_dir) | {"sweep": ready_sweeps(options.config_dir)}
    for folder in ("site", "sweeps"):  # No group is chosen by these names.
        groups.pop(folder, None)
    if options.group and options.group not in groups:
        raise ConfigError(f"There is no config group {options.group!r}. {did_you_mean(options.group, groups)}")
    shown = [group for group in groups if options.group in (None, group, group.partition("/")[0])]
    rows = [(f"{group}={name}", catalogue.describe(file)) for group in shown for name, file in groups[group].items()]
    print(columns(rows))
    return 0
