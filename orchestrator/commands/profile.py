"""`profile`: measures a model's pass rate on each task, and writes the tasks out with those rates."""

from orchestrator.commands._arguments import Parser
from orchestrator.commands.train import run_config
from orchestrator.config.preparing import EVAL_DEFAULTS


def main(arguments: list[str]) -> int:
    parser = Parser("profile", "Sample a model on each training task, and write the tasks out with their pass rates.")
    defaults = (*EVAL_DEFAULTS, "eval.split=train", "eval.samples=8", "eval.profile=true")
    return run_config(parser, arguments, "eval", defaults=defaults)
