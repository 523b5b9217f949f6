"""The model that is trained."""

import copy
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from components.models import sharding
from components.models.fast.attention import use_layouts, why_not_fast
from components.models.fast.lean_layers import use_lean_layers
from components.models.logprobs import TokenOutputs, fast_forward, plain_forward
from components.models.spec import ModelSpec
from components.models.vision.inputs import VisionInputs
from components.models.vision.towers import has_towers, text_tower
from components.models.weights import ModelWeights, load_trainable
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


class Policy(ModelWeights):
    """A Hugging Face language model with float32 trainable weights, computing in `dtype`. Dropout is always off."""

    def __init__(self, model: Any, dtype: torch.dtype, *, savings: FastPath = ALL_SAVINGS, adapter: Any = None) -> None:
        super().__init__(model, dtype, adapter)
        self._vision = VisionInputs(model)
        self.replays_routing = False
        self.plain_reason = why_not_fast(model.config) if savings.enabled else "fast_path.enabled=false"
        self.fast = self.plain_reason is None
        self.savings = savings if self.fast else savings.for_any_architecture()
        self.flex: Flex | None = None
        if self.fast:
            use_layouts(model)
        if self.savings.lean_layers:
            use_lean_layers(text_tower(model) if has_towers(model.config) else model)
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
        model, adapter, started_from = load_trainable(spec, dtype, seed, saved)
        if spec.gradient_checkpointing:
            # Transformers' own switch acts only in training mode, which would turn dropout on.
            for block in sharding.blocks(model):
                block.forward = functools.partial(checkpoint, block.forward, use_reentrant=False)
        policy = cls(model, dtype, savings=savings, adapter=adapter)
        policy.origin = started_from
        return policy

    def train(self, mode: bool = True) -> "Policy":
        return super().train(False)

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

    def frozen(self) -> LogprobModel:
        """The starting policy, for good. With an adapter that is the base model, so no copy is made."""
        return self._without_adapter if self.adapter else copy.deepcopy(self).requires_grad_(False)

    def _without_adapter(self, episodes: Sequence[ModelInput], wanted: Key = Need.LOGPROBS) -> Tensor:
        from components.models import lora

        with lora.adapter_off(self.model):
            return self(episodes, wanted)
