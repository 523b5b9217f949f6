"""The model that is trained."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import register_fsdp_forward_method
from torch.utils.checkpoint import checkpoint
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.initialization import no_init_weights

from components.models import origin, sharding
from components.models.fast.attention import use_layouts, why_not_fast
from components.models.fast.lean_layers import use_lean_layers
from components.models.loading import load_model
from components.models.logprobs import TokenOutputs, fast_forward, plain_forward
from components.models.spec import ModelSpec
from components.models.vision.image_formats import image_format, text_tower, tower_weights
from components.models.vision.inputs import VisionInputs
from components.types import TokenSequence
from components.types.needs import Key, Need, Statistic
from components.utils.fast_path import ALL_SAVINGS, FastPath

if TYPE_CHECKING:
    from components.models.fast.flex import Flex


class ModelInput(Protocol):
    """An episode, or what a rank is sent of one."""

    def sequences(self) -> Sequence[TokenSequence]: ...


class LogprobModel(Protocol):
    def __call__(self, episodes: Sequence[ModelInput], wanted: Key = Need.LOGPROBS) -> Tensor:
        """The float32 log-probability of every sampled token, or a statistic there, episode after episode."""


class Policy(nn.Module):
    """A Hugging Face language model with float32 trainable weights, computing in `dtype`. Dropout is always off."""

    def __init__(self, model: Any, dtype: torch.dtype, *, savings: FastPath = ALL_SAVINGS, adapter: Any = None) -> None:
        super().__init__()
        self.model = model
        self.dtype = dtype
        self.images = image_format(model)
        """None for a model that reads only text."""
        self._vision = VisionInputs(model)
        self.adapter = adapter
        """PEFT's config, where only an adapter is trained."""
        self.plain_reason = why_not_fast(model.config) if savings.enabled else "fast_path.enabled=false"
        self.fast = self.plain_reason is None
        self.savings = savings if self.fast else savings.for_any_architecture()
        self.flex: Flex | None = None
        self.origin = ""
        """The fingerprint of the weights that training started from."""
        self.device = next(model.parameters()).device
        """Where it computes. With offload its weights rest elsewhere."""
        if self.fast:
            use_layouts(model)
        if self.savings.lean_layers:
            use_lean_layers(text_tower(model) if self.images else model)
        self.eval()

    @classmethod
    def load(
        cls,
        spec: ModelSpec,
        dtype: torch.dtype,
        seed: int,
        *,
        savings: FastPath = ALL_SAVINGS,
        saved: Path | None = None,
    ) -> "Policy":
        """The starting policy, or the trained one that `save` wrote to `saved`."""
        adapter = None
        if spec.lora.rank:
            from components.models import lora

            model = load_model(spec, dtype, seed)
            started_from = origin.fingerprint(model)
            adapter = lora.add_adapter(model, spec, seed)
            if saved:
                origin.require(origin.read(saved), started_from, spec.path)
                lora.load_adapter(model, saved)
        else:
            source = dataclasses.replace(spec, path=str(saved), revision=None) if saved else spec
            model = load_model(source, torch.float32, seed)
            started_from = (origin.read(saved) if saved else None) or origin.fingerprint(model)
        for weight in () if spec.vision.train else tower_weights(model):
            weight.requires_grad_(False)
        if spec.gradient_checkpointing:
            # Transformers' own switch acts only in training mode, which would turn dropout on.
            for block in sharding.blocks(model):
                block.forward = functools.partial(checkpoint, block.forward, use_reentrant=False)
        policy = cls(model, dtype, savings=savings, adapter=adapter)
        policy.origin = started_from
        return policy

    def train(self, mode: bool = True) -> "Policy":
        return super().train(False)

    def place(self, device: torch.device, *, mesh: DeviceMesh | None = None, offload: bool = False) -> "Policy":
        """Move the model to its device: whole, or sharded over the ranks of a mesh."""
        self.device = device
        if mesh is None:
            return self.to(device)
        sharding.shard(self, self.model, mesh, offload=offload)
        register_fsdp_forward_method(self, "outputs")
        return self

    def use_flex(self, warn: Callable[[str], None]) -> None:
        """Use FlexAttention for as long as it works. `warn` hears if it does not."""
        from components.models.fast.flex import Flex

        config = self.model.config.get_text_config()
        heads = config.num_attention_heads
        width = getattr(config, "head_dim", None) or config.hidden_size // heads
        self.flex = Flex(warn)
        self.flex.check(self.device, self.dtype, heads, getattr(config, "num_key_value_heads", heads), width)

    @contextmanager
    def computing_in(self, dtype: torch.dtype) -> Iterator[None]:
        usual, self.dtype = self.dtype, dtype
        try:
            yield
        finally:
            self.dtype = usual

    def add_value_head(self, make: Callable[[int], nn.Linear]) -> None:
        """`make` gets the model's width. The head is no part of the Hugging Face model, and so not of `trainable`."""
        self.value_head = make(self.model.get_output_embeddings().in_features)

    def forward(self, episodes: Sequence[ModelInput], wanted: Key = Need.LOGPROBS) -> Tensor:
        return self._outputs(episodes, [wanted])[wanted]

    def outputs(self, episodes: Sequence[ModelInput], wanted: Collection[Key]) -> TokenOutputs:
        """In one pass, any of the log-probabilities, statistics of the vocabulary, and the value head's outputs."""
        # FSDP wraps this and `forward` alike, so neither may call the other. Hooks run only for `forward`.
        outputs: TokenOutputs = sharding.without_views(self._outputs(episodes, wanted))
        return outputs

    def _outputs(self, episodes: Sequence[ModelInput], wanted: Collection[Key]) -> TokenOutputs:
        statistics = [key for key in wanted if isinstance(key, Statistic)]
        sequences = [sequence for episode in episodes for sequence in episode.sequences()]
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            if self.fast:
                done = fast_forward(
                    self.model, self._vision, sequences, self.device, self.dtype, self.savings, flex=self.flex
                )
            else:
                done = plain_forward(self.model, self._vision, sequences, self.device)
            outputs = done.through_head(statistics) if statistics or Need.LOGPROBS in wanted else {}
        if Need.VALUES in wanted:
            outputs[Need.VALUES] = self.value_head(done.hidden().float())
        return outputs

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.model.named_parameters() if parameter.requires_grad}

    def frozen(self) -> LogprobModel:
        """The starting policy, for good. With an adapter that is the base model, so no copy is made."""
        return self._without_adapter if self.adapter else copy.deepcopy(self).requires_grad_(False)

    def _without_adapter(self, episodes: Sequence[ModelInput], wanted: Key = Need.LOGPROBS) -> Tensor:
        from components.models import lora

        with lora.adapter_off(self.model):
            return self(episodes, wanted)

    def serving_model(self) -> Any:
        """A model of this architecture in the compute precision, for an engine to fill from `serving_weights`."""
        config = copy.deepcopy(self.model.config)
        # Any remote code has been run already, to load the policy.
        options = {"trust_remote_code": self._is_remote()} | ({"attn_implementation": "sdpa"} if self.fast else {})
        with no_init_weights():
            kind: Any = AutoModelForImageTextToText if self.images else AutoModelForCausalLM
            model = kind.from_config(config, dtype=self.dtype, **options)
        model.image_format = self.images
        model.tie_weights()
        return model.eval().requires_grad_(False)

    def _is_remote(self) -> bool:
        return not type(self.model).__module__.startswith("transformers.")

    def serving_weights(self) -> Iterator[tuple[str, Tensor]]:
        """Every weight, whole and one at a time, with an adapter merged in and a tied head under its own name too."""
        if not self.adapter:
            return ((name, sharding.whole(weight)) for name, weight in self.model.state_dict().items())
        from components.models import lora

        return lora.merged_weights(self.model)

    def base_weights(self) -> Iterator[tuple[str, Tensor]]:
        """The same, without any adapter."""
        for name, weight in self.model.state_dict().items():
            if ".lora_" not in name:
                yield name.replace(".base_layer.", "."), sharding.whole(weight)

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
        if self.images:
            self.images.save(folder)
        origin.write(folder, self.origin)
