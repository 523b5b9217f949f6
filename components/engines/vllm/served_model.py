"""The policy as vLLM is shown it: a plain model's config, and weights named and laid out as in a published checkpoint.

In memory transformers fuses and renames some weights, such as a layer's experts. vLLM reads what it writes to files.
"""

import copy
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING
from transformers.core_model_loading import revert_weight_conversion

from components.models import sharding
from components.models.policy import Policy

Weights = Iterable[tuple[str, Tensor]]

_ATTENTION = {"attention", "full_attention", "sliding_attention", "chunked_attention"}


class ServedModel:
    def __init__(self, policy: Policy, *, whole: bool, has_adapter: bool) -> None:
        """Unless the model has to be `whole`, one with a vision tower is reduced to its language model.

        That needs no tokenizer, no processor and no memory for the tower.
        """
        self.has_adapter = has_adapter
        """Whether vLLM keeps the base weights, and is sent only the adapter."""
        own_class = next(kind for kind in type(policy.model).__mro__ if not kind.__module__.startswith("torch."))
        self.skeleton = _without_weights(own_class, policy.model.config, policy.dtype)
        """The Hugging Face model that vLLM serves, on the meta device."""
        self._prefixes = {"": ""}
        if not whole and (text := _language_model(self.skeleton, policy.dtype)):
            self._prefixes = dict(zip(_parts(self.skeleton), _parts(text), strict=True))
            self.skeleton = text

    @property
    def has_tower(self) -> bool:
        return self.skeleton.config.get_text_config() is not self.skeleton.config

    @property
    def is_recurrent(self) -> bool:
        """Whether some layers keep a state in place of a KV cache."""
        kinds = getattr(self.skeleton.config.get_text_config(), "layer_types", None) or ()
        return bool(self.skeleton._is_stateful or set(kinds) - _ATTENTION)

    def save_config(self, folder: Path) -> None:
        self.skeleton.config.architectures = [type(self.skeleton).__name__]
        self.skeleton.config.save_pretrained(folder)

    def as_checkpoint(self, weights: Weights) -> Iterator[tuple[str, Tensor]]:
        """Convert the policy's weights as they are read, and hold no more than one attention or MLP block at a time."""
        # A checkpoint may fuse what are neighbouring layers in memory, so those are converted together.
        for _, block in itertools.groupby(self._complete(weights), key=lambda pair: pair[0].rsplit(".", 2)[0]):
            yield from revert_weight_conversion(self.skeleton, dict(block)).items()

    def save_adapter(self, policy: Policy, folder: Path) -> None:
        policy.save(folder, dict(self._renamed(policy.weights_to_save())))

    def _complete(self, weights: Weights) -> Iterator[tuple[str, Tensor]]:
        """Pass the weights on, and raise if one is missing. vLLM would keep its old values, and only log that."""
        expected = self.skeleton.state_dict()
        # These keep their precision: rounding a router's bias, for one, would choose other experts.
        exact = sharding.float32_weights(self.skeleton) | dict(self.skeleton.named_buffers()).keys()
        for name, weight in self._renamed(weights):
            if (place := expected.pop(name, None)) is None or place.shape != weight.shape:
                raise ValueError(f"The engine's model has no place for {name} of shape {tuple(weight.shape)}")
            yield name, weight if name in exact else weight.to(place.dtype)
        if expected:
            raise ValueError(f"The engine got no weights for {sorted(expected)}")

    def _renamed(self, weights: Weights) -> Iterator[tuple[str, Tensor]]:
        """The weights of the parts that are served, under their names in the served model."""
        for name, weight in weights:
            for old, new in self._prefixes.items():
                if name.startswith(old):
                    yield new + name.removeprefix(old), weight


def _without_weights(kind: Any, config: Any, dtype: torch.dtype) -> Any:
    config = copy.deepcopy(config)
    vars(config).pop("quantization_config", None)  # The trainer sends plain weights.
    with torch.device("meta"):
        model = kind._from_config(config, dtype=dtype, attn_implementation="eager")
    model.config.dtype = dtype
    return model


def _language_model(whole: Any, dtype: torch.dtype) -> Any:
    """The causal model that is made of the whole one's text tower and head, or None if transformers has none."""
    config = copy.deepcopy(whole.config.get_text_config())
    if type(config) is type(whole.config) or type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
        return None
    config.tie_word_embeddings = whole.get_output_embeddings().weight is whole.get_input_embeddings().weight
    text = _without_weights(MODEL_FOR_CAUSAL_LM_MAPPING[type(config)], config, dtype)
    return text if type(text.get_decoder()) is type(whole.get_decoder()) else None


def _parts(model: Any) -> list[str]:
    """The prefixes of the text tower's weights and of the head's."""
    names: dict[nn.Module, str] = {module: name for name, module in model.named_modules()}
    return [f"{names[part]}." for part in (model.get_decoder(), model.get_output_embeddings())]
