"""The default command: train."""

import argparse
import textwrap

from orchestrator.commands import COMMANDS
from orchestrator.commands._arguments import (
    Parser,
    add_config_arguments,
    asks_about_hydra,
    composed_from,
    hand_to_hydra,
    print_config,
    request_from,
)
from orchestrator.config import catalogue
from orchestrator.config.job import check
from orchestrator.config.preparing import Kind
from orchestrator.console import command_line, labelled


def main(arguments: list[str]) -> int:
    parser = Parser(
        "",
        "Post-train a language model with reinforcement learning.",
        epilog=_guide(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    return run_config(parser, arguments, "train")


def run_config(parser: Parser, arguments: list[str], kind: Kind, defaults: tuple[str, ...] = ()) -> int:
    add_config_arguments(parser)
    options = parser.parse_intermixed_args(arguments)
    if asks_about_hydra(options):
        hand_to_hydra(options)
        return 0
    if request := request_from(options, kind, defaults, is_grid=kind == "eval"):
        from orchestrator.sweeps.spec.choose import spec_of
        from orchestrator.sweeps.start import start

        if not options.cfg:
            return start(request)
        first = request.compose(spec_of(request).points()[0]).config
        own = {name: value for name in ("sweep", "recipe") if (value := getattr(request, name))}
        print_config(first | own, options.package)
        return 0
    composed = composed_from(options, defaults)
    if options.cfg:
        print_config(composed.config, options.package)
        check(composed.config)
        return 0
    from orchestrator.launch import launch

    return launch(composed, kind)


def _guide() -> str:
    examples = [
        (command_line("algo=grpo", "reward=math"), "SmolLM2-135M on generated arithmetic"),
        (command_line("model=tiny", "data=toy"), "a rehearsal that needs no download"),
        (command_line("data=file", "data.path=mine.csv"), "your own problems"),
        (command_line("-m", "algo=grpo,rloo", "seed=0,1,2"), "a grid of runs"),
        (command_line("sweep=rehearsal"), "a study; see `list sweep`"),
        (command_line("hardware=slurm"), "any of these on a cluster"),
        (command_line("--cfg", "job"), "every key and its value"),
    ]
    commands = [(f"{name} {usage}", purpose) for name, (usage, purpose) in COMMANDS.items()]
    groups = [
        textwrap.fill(f"{group}={', '.join(choices)}", 100, initial_indent="  ", subsequent_indent="      ")
        for group, choices in catalogue.groups().items()
    ]
    return "\n".join(["examples:", labelled(examples), "\nother commands:", labelled(commands), "\nchoices:", *groups])
