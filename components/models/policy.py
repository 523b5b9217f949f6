"""The model that is trained."""

import copy
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from components.models import sharding
from components.models.capabilities import Capabilities, capabilities
from components.models.current_pass import use_checkpointing
from components.models.deferred import Shard
from components.models.hidden_states import reduced
from components.models.logprobs import TokenOutputs
from components.models.moe.experts import expert_modules
from components.models.runner import ModelRunner
from components.models.spec import ModelSpec
from components.models.weights import ModelWeights, load_trainable
from components.types import TokenSequence
from components.types.needs import HiddenStatistic, Key, Need, Prepared, Statistic
from components.utils.fast_path import ALL_SAVINGS, FastPath

EXPERT_USE = Prepared("expert use")
"""The key of `Routing.use` for each episode, among the outputs of a model whose structure `has_routers`."""


class ModelInput(Protocol):
    """An episode, or what a rank is sent of one."""

    @property
    def group(self) -> int: ...

    @property
    def succeeded(self) -> bool: ...

    def sequences(self) -> Sequence[TokenSequence]: ...


class LogprobModel(Protocol):
    def __call__(self, episodes: Sequence[ModelInput], wanted: Key = Need.LOGPROBS) -> Tensor:
        """The float32 log-probability of every sampled token, or a statistic there, episode after episode."""


class Policy(ModelWeights):
    """A Hugging Face language model with float32 trainable weights, computing in `dtype`. Dropout is always off."""

    def __init__(self, model: Any, dtype: torch.dtype, *, savings: FastPath = ALL_SAVINGS, adapter: Any = None) -> None:
        super().__init__(model, dtype, adapter)
        is_compared = savings.enabled or expert_modules(model)
        self.capabilities = capabilities(type(model), model.config) if is_compared else Capabilities({})
        self.runner = ModelRunner(model, self.capabilities.allowed(savings), self.capabilities.structure)
        self.replays_routing = False
        """Whether `outputs` sends each token to the experts that it was sampled with."""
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
        shard: Shard | None = None,
    ) -> "Policy":
        """The starting policy, or the trained one that `save` wrote to `saved`."""
        model, adapter, started_from = load_trainable(spec, dtype, seed, saved, shard)
        policy = cls(model, dtype, savings=savings, adapter=adapter)
        if spec.gradient_checkpointing:
            for block in sharding.blocks(model):
                use_checkpointing(block)
        policy.origin = started_from
        return policy

    @property
    def savings(self) -> FastPath:
        """The switches that are on and that hold for this architecture."""
        return self.runner.savings

    def train(self, mode: bool = True) -> "Policy":
        return super().train(False)

    def use_flex(self, warn: Callable[[str], None]) -> None:
        """Use FlexAttention for as long as it works. `warn` hears if it does not."""
        from components.models.fast.flex import Flex

        found, flex = self.capabilities, Flex(warn)
        for shape in found.attention_shapes:
            if not flex.failure:
                flex.check(self.device, self.dtype, *shape, softcap=found.softcap, has_sinks=found.has_sinks)
        self.runner.flex = flex

    @contextmanager
    def computing_in(self, dtype: torch.dtype) -> Iterator[None]:
        usual, self.dtype = self.dtype, dtype
        try:
            with sharding.gathering_as_stored(self) if dtype != usual else nullcontext():
                yield
        finally:
            self.dtype = usual

    def add_value_head(self, make: Callable[[int], nn.Linear]) -> None:
        """`make` gets the model's width. The head is no part of the Hugging Face model, and so not of `trainable`."""
        self.value_head = make(self.model.get_output_embeddings().in_features)

    def forward(self, episodes: Sequence[ModelInput], wanted: Key = Need.LOGPROBS) -> Tensor:
        """One output as a frozen model's, whose routers choose for themselves."""
        return self._outputs(episodes, [wanted], replays=False)[wanted]

    def outputs(self, episodes: Sequence[ModelInput], wanted: Collection[Key]) -> TokenOutputs:
        """In one pass, any of the log-probabilities, statistics of the vocabulary, and the value head's outputs."""
        # FSDP wraps this and `forward` alike, so neither may call the other. Hooks run only for `forward`.
        outputs: TokenOutputs = sharding.without_views(self._outputs(episodes, wanted, replays=self.replays_routing))
        return outputs

    def _outputs(self, episodes: Sequence[ModelInput], wanted: Collection[Key], *, replays: bool) -> TokenOutputs:
        statistics = [key for key in wanted if isinstance(key, Statistic)]
        by_episode = [episode.sequences() for episode in episodes]
        sequences = [sequence for own in by_episode for sequence in own]
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            done = self.runner.forward(
                sequences, self.device, self.dtype, replays=replays, context_group=self.context_group
            )
            outputs = done.logprobs(statistics) if statistics or Need.LOGPROBS in wanted else {}
        if Need.VALUES in wanted:
            outputs[Need.VALUES] = done.through(self.value_head)
        lengths = [sum(len(each.temperatures) for each in own) for own in by_episode]
        if EXPERT_USE in wanted:
            outputs[EXPERT_USE] = done.expert_use(lengths)
        for key in wanted:
            if isinstance(key, HiddenStatistic):
                outputs[key] = reduced(key, done, lengths, [(each.group, each.succeeded) for each in episodes])
        return outputs

    def frozen(self) -> LogprobModel:
        """The starting policy, for good. With an adapter that is the base model, so no copy is made."""
        return self._without_adapter if self.adapter else copy.deepcopy(self).requires_grad_(False)

    def _without_adapter(self, episodes: Sequence[ModelInput], wanted: Key = Need.LOGPROBS) -> Tensor:
        from components.models import lora

        with lora.adapter_off(self.model):
            return self(episodes, wanted)
