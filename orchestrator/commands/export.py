"""`export CHECKPOINT DIR`: a checkpoint as a Hugging Face model."""

from pathlib import Path

from orchestrator.commands._arguments import Parser
from orchestrator.console import console
from orchestrator.runs.export import export, find_checkpoint


def main(arguments: list[str]) -> int:
    parser = Parser("export", "Write a checkpoint as a Hugging Face model, or as a PEFT adapter if it is one.")
    parser.add_argument("checkpoint", type=Path, metavar="CHECKPOINT", help="or a run's folder, for its last one")
    parser.add_argument("destination", type=Path, metavar="DIR")
    parser.add_argument("--merge", action="store_true", help="merge an adapter into its base model")
    parser.add_argument("--trust-remote-code", action="store_true", help="for merging, where the base needs it")
    options = parser.parse_args(arguments)
    checkpoint = find_checkpoint(options.checkpoint)
    export(checkpoint, options.destination, merge=options.merge, trusted=options.trust_remote_code)
    is_adapter = (options.destination / "adapter_config.json").exists()
    what = "a PEFT adapter (--merge gives a whole model)" if is_adapter else "a Hugging Face model"
    console().print(f"Wrote {checkpoint} to {options.destination} as {what}.")
    return 0
