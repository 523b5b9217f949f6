"""Merging an adapter into a base model whose weights have not been read, one layer at a time as they are."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from components.models import deferred
from components.models.adapter_loading import adapter_config, merged_with_adapter

_CPU = torch.device("cpu")


def merged_when_read(base: Any, source: str, revision: str | None) -> Any:
    """The model that `merged_with_adapter` gives, with its blocks still on the meta device."""
    from peft import load_peft_weights

    config = adapter_config(source, revision) or {}
    # Other kinds of adapter, and initialisations such as PiSSA, compute with the base's weights while they load.
    if config.get("peft_type") != "LORA" or config.get("init_lora_weights", True) not in (True, False, "gaussian"):
        deferred.read_weights(base, _CPU)
        return merged_with_adapter(base, source, revision)
    ends = {name: each for name, each in base.named_modules() if each in _ends(base)}
    changed = load_peft_weights(source, device="cpu", revision=revision)
    if any(f".{name}." in key for name in ends for key in changed):  # They may be resized, untied or compared.
        deferred.read_weights(nn.ModuleList(ends.values()), _CPU)
    del changed
    with deferred.stand_ins(base):
        return merged_with_adapter(base, source, revision, before_merging=_take_out_unread_layers)


def _ends(model: Any) -> tuple[nn.Module, nn.Module]:
    return model.get_input_embeddings(), model.get_output_embeddings()


def _take_out_unread_layers(parent: nn.Module) -> None:
    """Put each adapted layer's base back in its place, with readers that merge the adapter in."""
    from peft.tuners.tuners_utils import BaseTunerLayer

    for name, child in list(parent.named_children()):
        if not isinstance(child, BaseTunerLayer):
            _take_out_unread_layers(child)
        elif deferred.is_deferred(base := child.get_base_layer()):
            own = {weight: nn.Parameter(torch.empty_like(weight, device="meta")) for weight in base.parameters()}
            adapted = copy.deepcopy(child, {id(weight): empty for weight, empty in own.items()})
            for weight_name, _ in base.named_parameters():
                deferred.defer(base, weight_name, _merging_reader(adapted, weight_name))
            setattr(parent, name, base)


def _merging_reader(adapted: Any, name: str) -> deferred.Reader:
    def read(rows: slice) -> Tensor:
        layer = copy.deepcopy(adapted)
        deferred.read_weights(base := layer.get_base_layer(), _CPU)
        while layer is not base:  # An adapter on several parameters of one module has a wrapper for each.
            layer.merge()
            layer = layer.base_layer
        weight: Tensor = base.get_parameter(name)
        return weight.detach()[rows]

    return read
