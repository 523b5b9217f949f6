"""`eval`: score a model without training it."""

from orchestrator.commands._arguments import Parser
from orchestrator.commands.train import run_config
from orchestrator.config.preparing import EVAL_DEFAULTS


def main(arguments: list[str]) -> int:
    parser = Parser("eval", "Evaluate a model or a checkpoint (model.path) on a data set. The `eval.*` keys apply.")
    return run_config(parser, arguments, "eval", defaults=EVAL_DEFAULTS)
