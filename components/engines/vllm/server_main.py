"""The entry point of a vLLM server's process: it selects the GPUs on the node where it runs, and becomes the server."""

import json
import os
import sys

from components.utils.processes import module_command

_SERVER = "vllm.entrypoints.launchers.api_server.entry"


def main(gpus: list[int], arguments: list[str]) -> None:
    """`gpus` are indices into this node's visible GPUs, whose names a trainer on another node cannot know."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible.split(",")[gpu] if visible else str(gpu) for gpu in gpus)
    os.execv(sys.executable, module_command(_SERVER, *arguments))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), sys.argv[2:])
