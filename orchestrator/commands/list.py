"""`list [GROUP]`: every choice, one line each."""

from components.errors import ConfigError, did_you_mean
from orchestrator.commands._arguments import Parser, add_config_dir, choices
from orchestrator.config import catalogue
from orchestrator.console import columns


def main(arguments: list[str]) -> int:
    parser = Parser("list", "Show every choice of every config group.")
    parser.add_argument("group", metavar="GROUP", nargs="?", help="such as algo or algo/loss")
    add_config_dir(parser)
    options = parser.parse_args(arguments)
    groups = choices(options.config_dir)
    if options.group and options.group not in groups:
        raise ConfigError(f"There is no config group {options.group!r}. {did_you_mean(options.group, groups)}")
    shown = [group for group in groups if options.group in (None, group, group.partition("/")[0])]
    rows = [(f"{group}={name}", catalogue.describe(file)) for group in shown for name, file in groups[group].items()]
    print(columns(rows))
    return 0
