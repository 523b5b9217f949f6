"""A trained one of `models` as a Hugging Face model, with its head beside it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from components.errors import ConfigError, did_you_mean
from components.models.spec import Lora, ModelSpec, Vision
from components.types import model_key
from orchestrator.runs.checkpoints import appearing_whole
from orchestrator.runs.files import require_empty
from orchestrator.runs.folder import RunFolder

ROLES_FILE = "models.json"
"""In a checkpoint: for each trained one of `models`, the settings that it was built from."""


def trained_roles(checkpoint: Path) -> dict[str, Any]:
    file = checkpoint / ROLES_FILE
    return dict(json.loads(file.read_bytes())) if file.exists() else {}


def export_role(checkpoint: Path, name: str, destination: Path) -> None:
    """Write `models.NAME` in float32, with any adapter merged in. It is held in main memory whole."""
    import torch
    import transformers
    from safetensors.torch import save_file

    from components.models.heads import HEAD_FILE, CriticHead
    from components.models.loading import load_model, load_tokenizer
    from components.models.vision.image_formats import image_format
    from components.models.weight_files import write_model
    from components.models.weights import ModelWeights, load_trainable
    from orchestrator.runs.tensors import load_tensors

    if name not in (roles := trained_roles(checkpoint)):
        known = did_you_mean(name, roles) if roles else "It has only the policy."
        raise ConfigError(f"The run of {checkpoint} did not train models.{name}. {known}")
    require_empty(destination)
    transformers.logging.disable_progress_bar()
    key, spec, seed = model_key(name), _spec_of(roles[name]["spec"], checkpoint), roles[name]["seed"]
    model, adapter, _ = load_trainable(spec, torch.float32, seed, saved=None)
    weights = ModelWeights(model, torch.float32, adapter)
    tensors: dict[str, Any] = {key: weights.trainable()}
    if outputs := roles[name]["head"]:
        tensors[f"{key}.head"] = CriticHead(model.get_output_embeddings().in_features, outputs).state_dict()
    load_tensors(tensors, checkpoint)
    if adapter:
        model = load_model(replace(spec, lora=Lora(), quantize=None), torch.float32, seed)
        model.load_state_dict(dict(weights.serving_weights()))
    with appearing_whole(destination.absolute()) as draft:
        write_model(model, draft)
        load_tokenizer(spec).save_pretrained(draft)
        if images := image_format(model):
            images.save(draft)
        if outputs:
            save_file(tensors[f"{key}.head"], draft / HEAD_FILE)


def _spec_of(saved: dict[str, Any], checkpoint: Path) -> ModelSpec:
    spec = replace(ModelSpec(**saved), lora=Lora(**saved["lora"]), vision=Vision(**saved["vision"]))
    run = RunFolder.around(checkpoint.absolute())
    if run and Path(spec.path).name == "start_model":  # The run's own copy, which has moved with it.
        return replace(spec, path=str(run.path / "start_model"))
    return spec
