"""`export CHECKPOINT DIR`: a checkpoint as a Hugging Face model."""

from pathlib import Path

from orchestrator.commands._arguments import Parser
from orchestrator.console import console
from orchestrator.runs import hub
from orchestrator.runs.export import export, find_checkpoint
from orchestrator.runs.role_export import export_role


def main(arguments: list[str]) -> int:
    parser = Parser("export", "Write a checkpoint as a Hugging Face model, or as a PEFT adapter if it is one.")
    parser.add_argument("checkpoint", type=Path, metavar="CHECKPOINT", help="or a run's folder, for its last one")
    parser.add_argument("destination", type=Path, metavar="DIR")
    parser.add_argument("--merge", action="store_true", help="merge an adapter into its base model")
    parser.add_argument("--trust-remote-code", action="store_true", help="for merging, where the base needs it")
    parser.add_argument("--model", metavar="NAME", help="the trained model models.NAME, in place of the policy")
    dtypes = ("float32", "bfloat16", "float16")
    parser.add_argument("--dtype", choices=dtypes, help="of the weights (default: as they were trained, float32)")
    parser.add_argument("--push", metavar="OWNER/NAME", help="also upload it to the Hugging Face hub, in private")
    parser.add_argument("--public", action="store_true", help="make a new repository public")
    options = parser.parse_args(arguments)
    if options.public and not options.push:
        parser.error("--public goes with --push")
    if options.model and (options.dtype or options.push):
        parser.error("--dtype and --push are for the policy, and do not go with --model")
    if options.push:
        hub.check_access(options.push)
    checkpoint = find_checkpoint(options.checkpoint)
    if options.model:
        export_role(checkpoint, options.model, options.destination)
        console().print(f"Wrote models.{options.model} of {checkpoint} to {options.destination}.")
        return 0
    export(
        checkpoint,
        options.destination,
        merge=options.merge,
        trusted=options.trust_remote_code,
        dtype=options.dtype,
        with_card=True,
    )
    is_adapter = (options.destination / "adapter_config.json").exists()
    what = "a PEFT adapter (--merge gives a whole model)" if is_adapter else "a Hugging Face model"
    console().print(f"Wrote {checkpoint} to {options.destination} as {what}.")
    if options.push:
        console().print(f"Uploaded it to {hub.push(options.destination, options.push, public=options.public)}")
    return 0
