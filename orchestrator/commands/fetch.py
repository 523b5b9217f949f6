"""`fetch`: download models and data ahead, for nodes without internet."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from components.errors import RunError
from components.models.spec import TINY
from orchestrator.commands._arguments import Parser, add_config_arguments, composed_from, request_from
from orchestrator.config.job import check
from orchestrator.console import console
from orchestrator.recipes.stages import placeholder

_OTHER_FORMATS = ["*/*", "*.gguf", "*.onnx", "*.h5", "*.msgpack", "*.ot", "*.tflite", "*.pth"]
_MODEL_KEYS = ("model", "teacher", "critic", "reference", "reranker", "embedder")


def main(arguments: list[str]) -> int:
    parser = Parser("fetch", "Download the models and data of a run, a grid or a study into the Hugging Face cache.")
    add_config_arguments(parser)
    options = parser.parse_intermixed_args(arguments)
    if request := request_from(options, "train", is_grid=True):
        from orchestrator.sweeps.start import checked_configs

        configs = [composed.config for composed in checked_configs(request).values()]
    else:
        configs = [composed_from(options).config]
    jobs = list(map(check, configs))
    for path, revision in dict.fromkeys(model for config in configs for model in _models(config)):
        _fetch_model(path, revision)
    sources = {}
    for config, job in zip(configs, jobs, strict=True):
        if config["data"].get("path") != placeholder("data.path"):
            sources[json.dumps(config["data"])] = job.data
        sources |= {json.dumps(config["eval"]["sets"][name]["data"]): each.data for name, each in job.eval.sets.items()}
    for data in sources.values():
        splits = data.load()
        console().print(f"{data.describe()}: {len(splits.train) + len(splits.validation) + len(splits.test):,} tasks")
    console().print("For nodes without internet, put `export HF_HUB_OFFLINE=1` into hardware.setup.")
    return 0


def _models(node: Mapping[str, Any], parent: str = "") -> Iterator[tuple[str, str | None]]:
    """Yields the path and revision of the policy, and of every other model that a run loads."""
    for key, value in node.items():
        if isinstance(value, Mapping):
            if (parent == "models" or key in _MODEL_KEYS) and value.get("path"):
                yield value["path"], value.get("revision")
            if key == "judge" and value.get("model") and not value.get("url"):
                yield value["model"], None
            yield from _models(value, key)
        elif parent == "decoder" and key.endswith("_path") and value:
            yield value, None


def _fetch_model(path: str, revision: str | None) -> None:
    if path.startswith(TINY):
        return
    folder = Path(path) if Path(path).is_dir() else _download(path, revision)
    console().print(f"{path}: in {folder}")
    for adapter in (folder / "adapter_config.json", folder / "model" / "adapter_config.json"):
        if adapter.exists():
            base = json.loads(adapter.read_bytes())
            _fetch_model(base["base_model_name_or_path"], base.get("revision"))


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(name, revision=revision, ignore_patterns=[*_OTHER_FORMATS, "*.bin"]))
        if not any(folder.glob("*.safetensors")):
            snapshot_download(name, revision=revision, allow_patterns=["pytorch_model*.bin", "adapter_model.bin"])
    except Exception as error:  # The HTTP client's errors share no base class with the library's own.
        raise RunError(
            f"{name} could not be downloaded ({type(error).__name__}: {str(error).strip().splitlines()[0]}). "
            "Check model.path and the network. For a private or gated model, run `hf auth login`."
        ) from None
    return folder
