"""A model's weights: where they come from and rest, and how they reach an engine or a file."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import register_fsdp_forward_method
from transformers.initialization import no_init_weights

from components.models import adapter_files, deferred, origin, sharding, weight_files
from components.models.loading import load_model
from components.models.quantization import nf4, packed
from components.models.spec import ModelSpec
from components.models.vision.image_formats import image_format
from components.models.vision.towers import auto_class, frozen_names, weights_under


def load_trainable(
    spec: ModelSpec, dtype: torch.dtype, seed: int, saved: Path | None, shard: deferred.Shard | None = None
) -> tuple[Any, Any, str]:
    """Return the Hugging Face model, PEFT's config or None, and the fingerprint of the starting weights.

    With a `shard`, the weights are read only when the model is placed.
    """
    adapter = None
    if spec.lora.rank:
        from components.models import lora

        # Weights are packed as they are read, so that main memory never holds the plain model.
        model = load_model(spec, dtype, seed, shard or (deferred.ONLY_SHARD if spec.quantize else None))
        started_from = origin.fingerprint(model, shard)
        with deferred.stand_ins(model):
            adapter = lora.add_adapter(model, spec, seed, saved)
            if saved:
                origin.require(origin.read(saved), started_from, spec.path)
                lora.load_adapter(model, saved)
        if spec.quantize:
            lora.quantize_base(model, spec, is_new=not saved)
        if not shard:
            deferred.read_weights(model, torch.device("cpu"))
    else:
        source = dataclasses.replace(spec, path=str(saved), revision=None) if saved else spec
        model = load_model(source, torch.float32, seed, shard)
        started_from = (origin.read(saved) if saved else None) or origin.fingerprint(model, shard)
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
            deferred.read_weights(self, device)
            return self.to(device)
        # Under an adapter the base has the compute precision already, and the adapter is small.
        gathered_in = None if self.adapter or self.dtype == torch.float32 else self.dtype
        sharding.shard(self, self.model, mesh, offload=offload, dtype=gathered_in)
        deferred.read_weights(self, torch.device("cpu") if offload else device)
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

    def serving_weights(self, dtype: torch.dtype | None = None) -> Iterator[tuple[str, Tensor]]:
        """Every weight, whole and one at a time, with an adapter merged in and a tied head under its own name too.

        Shards are gathered in `dtype`, which by default is the compute precision and so the engine's.
        """
        if not self.adapter:
            return self._whole_weights(dtype or self.dtype)
        from components.models import lora

        return lora.merged_weights(self.model)

    def base_weights(self, *, as_packed: bool = False) -> Iterator[tuple[str, Tensor]]:
        """The same, without any adapter. The native engine takes 4-bit matrices `as_packed`."""
        weights = self._whole_weights(self.dtype)
        return weights if as_packed else packed.dequantized(self.model, weights)

    def _whole_weights(self, dtype: torch.dtype) -> Iterator[tuple[str, Tensor]]:
        """Before a model has been placed, they may come straight from its files."""
        unread, exact = deferred.readers(self.model), sharding.float32_weights(self.model)
        for name, weight in self._base_state().items():
            if weight in unread:
                yield name, unread[weight](deferred.ALL_ROWS)
            else:
                is_wider = weight.is_floating_point() and weight.itemsize > dtype.itemsize
                stays_exact = name in exact or packed.is_packed_part(name)
                yield name, sharding.whole(weight, dtype if is_wider and not stays_exact else None)

    def _base_state(self) -> dict[str, Tensor]:
        """The live tensors of the model under any adapter, by their names in the plain model."""
        state = self.model.state_dict(keep_vars=True)
        if not self.adapter:
            return dict(state)
        from components.models import lora

        return {plain: weight for name, weight in state.items() if (plain := lora.plain_name(name))}

    def first_unlike(self, other: "ModelWeights") -> str | None:
        """The name of one of its weights that the other model lacks under any adapter, or has in another shape."""
        theirs = other._base_state()
        unlike = (
            name for name, own in self.model.named_parameters() if name not in theirs or theirs[name].shape != own.shape
        )
        return next(unlike, None)

    def share_base_with(self, other: "ModelWeights") -> None:
        """Drop each frozen weight for the other model's. Both have come from the same files, and neither is sharded."""
        theirs = other._base_state()
        for name, own in self._base_state().items():
            same = theirs.get(name, own)
            is_alike = (own.shape, own.dtype, own.device) == (same.shape, same.dtype, same.device)
            if is_alike and not (own.requires_grad or same.requires_grad):
                own.data = same.data

    def move_towards(self, other: "ModelWeights", share: float) -> None:
        """Move each weight that share of the way to the other model's under any adapter. Neither is placed yet."""
        theirs, read_theirs, unread = other._base_state(), deferred.values_of(other.model), deferred.readers(self.model)

        def moved(own: deferred.Reader, target: Tensor) -> deferred.Reader:
            return lambda rows: (start := own(rows)).lerp(read_theirs(target, rows).to(start.dtype), share)

        for name, weight in self.model.named_parameters(remove_duplicate=not unread):
            if weight in unread:
                deferred.defer(self.model, name, moved(unread[weight], theirs[name]))
            else:
                weight.data.lerp_(read_theirs(theirs[name], deferred.ALL_ROWS).to(weight.dtype), share)

    def saved_weights(self) -> Mapping[str, Tensor]:
        """The live tensors that `save` writes, which may be sharded."""
        return self.trainable() if self.adapter else weight_files.saved_weights(self.model)

    def weights_to_save(self) -> Iterator[tuple[str, Tensor]]:
        return ((name, sharding.whole(weight)) for name, weight in self.saved_weights().items())

    def files(self, writers: int = 1) -> Sequence[weight_files.WeightFile]:
        """Which weights go into which file, and which of so many ranks writes that. An adapter is one file."""
        if self.adapter:
            return [weight_files.WeightFile("adapter", list(self.trainable()))]
        return weight_files.plan_files(self.model, writers)

    def save(self, folder: Path, weights: Mapping[str, Tensor], writer: int = 0, writers: int = 1) -> list[Path]:
        """Write `weights_to_save` as a Hugging Face model, or as a PEFT adapter. Returns a model's weight files.

        Each of several writers needs only the weights of its own `files`.
        """
        written = []
        if not self.adapter:
            written = weight_files.write_files(self.model, folder, self.files(writers), writer, weights.__getitem__)
        elif writer == 0:
            adapter_files.write(self.adapter, {name: each.cpu().contiguous() for name, each in weights.items()}, folder)
        if writer == 0:
            if images := image_format(self.model):
                images.save(folder)
            origin.write(folder, self.origin)
            nf4.write_note(self.model, folder)
        return written
