"""A model's weights: where they come from and rest, and how they reach an engine or a file."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import register_fsdp_forward_method
from transformers.initialization import no_init_weights

from components.models import origin, sharding
from components.models.loading import load_model
from components.models.quantization import nf4, packed
from components.models.spec import ModelSpec
from components.models.vision.image_formats import image_format
from components.models.vision.towers import auto_class, frozen_names, weights_under


def load_trainable(spec: ModelSpec, dtype: torch.dtype, seed: int, saved: Path | None) -> tuple[Any, Any, str]:
    """Return the Hugging Face model, PEFT's config or None, and the fingerprint of the starting weights."""
    adapter = None
    if spec.lora.rank:
        from components.models import lora

        model = load_model(spec, dtype, seed)
        started_from = origin.fingerprint(model)
        adapter = lora.add_adapter(model, spec, seed, saved)
        if saved:
            origin.require(origin.read(saved), started_from, spec.path)
            lora.load_adapter(model, saved)
        if spec.quantize:
            lora.quantize_base(model, spec, is_new=not saved)
    else:
        source = dataclasses.replace(spec, path=str(saved), revision=None) if saved else spec
        model = load_model(source, torch.float32, seed)
        started_from = (origin.read(saved) if saved else None) or origin.fingerprint(model)
        if spec.quantize:  # For an evaluation: training needs an adapter.
            nf4.round_weights(model)
    for weight in weights_under(model, frozen_names(model, trains_vision=spec.vision.train)):
        weight.requires_grad_(False)
    return model, adapter, started_from


class ModelWeights(nn.Module):
    """The part of a `Policy` that computes nothing."""

    def __init__(self, model: Any, dtype: torch.dtype, adapter: Any) -> None:
        super().__init__()
        self.model = model
        self.dtype = dtype
        self.images = image_format(model)
        """None for a model that reads only text, and in a run whose data has no images."""
        self.adapter = adapter
        """PEFT's config, where only an adapter is trained."""
        self.origin = ""
        """The fingerprint of the weights that training started from."""
        self.device = next(model.parameters()).device
        """Where it computes. With offload its weights rest elsewhere."""
        self.context_group: Any = None
        """Under context parallelism, the process group of the ranks that share each micro-batch."""

    def place(self, device: torch.device, *, mesh: DeviceMesh | None = None, offload: bool = False) -> Self:
        """Move the model to its device: whole, or sharded over the ranks of a mesh."""
        self.device = device
        if mesh is None:
            return self.to(device)
        sharding.shard(self, self.model, mesh, offload=offload)
        register_fsdp_forward_method(self, "outputs")
        return self

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.model.named_parameters() if parameter.requires_grad}

    def serving_model(self) -> Any:
        """A model of this architecture in the compute precision, for an engine to fill from `serving_weights`."""
        config = copy.deepcopy(self.model.config)
        # Any remote code has been run already, to load the policy.
        options = {"trust_remote_code": self._is_remote()}
        with no_init_weights():
            model = auto_class(config).from_config(config, dtype=self.dtype, **options)
        model.image_format = image_format(self.model)
        model.tie_weights()
        packed.pack_like(model, self.model)
        return model.eval().requires_grad_(False)

    def _is_remote(self) -> bool:
        return not type(self.model).__module__.startswith("transformers.")

    def serving_weights(self) -> Iterator[tuple[str, Tensor]]:
        """Every weight, whole and one at a time, with an adapter merged in and a tied head under its own name too."""
        if not self.adapter:
            return ((name, sharding.whole(weight)) for name, weight in self.model.state_dict().items())
        from components.models import lora

        return lora.merged_weights(self.model)

    def base_weights(self, *, as_packed: bool = False) -> Iterator[tuple[str, Tensor]]:
        """The same, without any adapter. The native engine takes 4-bit matrices `as_packed`."""
        if not self.adapter:
            return self.serving_weights()
        from components.models import lora

        weights = lora.plain_weights(self.model)
        return weights if as_packed else packed.dequantized(self.model, weights)

    def weights_to_save(self) -> Iterator[tuple[str, Tensor]]:
        weights = self.trainable() if self.adapter else self.model.state_dict()
        aliases = dict(self.model.named_parameters(remove_duplicate=False)).keys() - dict(self.model.named_parameters())
        return ((name, sharding.whole(weight)) for name, weight in weights.items() if name not in aliases)

    def save(self, folder: Path, weights: Mapping[str, Tensor]) -> None:
        """Write `weights_to_save` as a Hugging Face model, or as a PEFT adapter."""
        if self.adapter:
            from components.models import lora

            lora.save_adapter(self.adapter, weights, folder)
        else:
            self.model.save_pretrained(folder, state_dict=dict(weights))
        if images := image_format(self.model):
            images.save(folder)
        origin.write(folder, self.origin)
        nf4.write_note(self.model, folder)
