"""Which of a model's layers get a LoRA adapter, and which are trained whole beside it."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from peft import LoraConfig
from peft.tuners.tuners_utils import _check_lora_target_modules_mamba

from components.errors import ConfigError, did_you_mean
from components.models.hidden_matrices import expert_matrices, hidden_matrices, in_trained_towers, is_linear
from components.models.moe.experts import expert_modules
from components.models.spec import ALL_LINEAR, ModelSpec

_NEVER_CALLED = "dt_proj"
"""Mamba's layers multiply with this one's weight directly, and so would pass an adapter by."""


def adapted_names(model: Any, spec: ModelSpec) -> list[str]:
    """The linear layers and the experts' matrices that `model.lora.targets` selects. No weight's values are read."""
    lora, experts = spec.lora, expert_matrices(model)
    if isinstance(lora.targets, str) and lora.targets.lower() == ALL_LINEAR:
        names = [name for name in hidden_matrices(model, vision=spec.vision.train) if not _why_no_adapter(model, name)]
        if lora.dora:  # PEFT has no DoRA for experts, and so could not load the adapter.
            names = [name for name in names if name not in experts]
    else:
        names = _named(model, spec, experts)
    whole = tuple(f"{name}." for name in saved_module_names(model, spec))
    names = [name for name in names if not f"{name}.".startswith(whole)]
    if not names:
        raise ConfigError(f"model.lora.targets={lora.targets} does not fit this model: it selects no layer.")
    if lora.dora and (named := [name for name in names if name in experts]):
        raise ConfigError(
            f"model.lora.targets includes {named[0]}, but PEFT has no DoRA for experts. Leave them out, as "
            f"{ALL_LINEAR} does, or set model.lora.dora=false."
        )
    return names


def saved_module_names(model: Any, spec: ModelSpec) -> list[str]:
    """The modules that `model.lora.modules_to_save` selects. A head and an embedding that are tied go together."""
    modules = dict(model.named_modules())
    with_weights = [name for name, module in modules.items() if name and any(True for _ in module.parameters())]
    candidates = in_trained_towers(model, with_weights, vision=spec.vision.train)
    selected: set[str] = set()
    for target in spec.lora.modules_to_save:
        selected |= set(_ending_with(target, candidates, "model.lora.modules_to_save", candidates))
    ends = tied_modules(model)
    if selected & set(ends):
        selected |= set(ends)
    for name in selected:
        module = modules[name]
        own = dict(module.named_parameters(recurse=False))
        if module.state_dict().keys() != own.keys() or expert_modules(module):
            raise ConfigError(
                f"model.lora.modules_to_save includes {name}, which is more than a plain layer. Name single layers, "
                "such as embeddings, norms or linear layers, or set model.lora.rank=0 to train all weights."
            )
    return [name for name in modules if name in selected]


def tied_modules(model: Any) -> list[str]:
    """The names of the embedding and the head if they share their weight, and otherwise none."""
    embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
    if head is None or head.weight is not embedding.weight:
        return []
    names = {module: name for name, module in model.named_modules()}
    return [names[embedding], names[head]]


def _named(model: Any, spec: ModelSpec, experts: list[str]) -> list[str]:
    targets, modules = spec.lora.targets, dict(model.named_modules())
    candidates = in_trained_towers(model, [*modules, *experts], vision=spec.vision.train)
    if isinstance(targets, str) and not targets.isidentifier():
        try:
            selected = {name for name in candidates if re.fullmatch(targets, name)}
        except re.error as error:
            raise ConfigError(f"model.lora.targets={targets} does not fit this model: {error}") from None
    else:
        names = [targets] if isinstance(targets, str) else targets
        selected, usual = set(), hidden_matrices(model)
        # The experts' gate and up projections are one matrix.
        fused = [name for name in experts if name.endswith(".gate_up_proj") and {"gate_proj", "up_proj"} <= set(names)]
        for target in names:
            also = fused if target in ("gate_proj", "up_proj") else []
            selected |= set(_ending_with(target, candidates, "model.lora.targets", usual, also))
    head = model.get_output_embeddings()
    for name in sorted(selected - set(experts)):
        if not is_linear(modules[name]) or modules[name] is head:
            raise ConfigError(
                f"model.lora.targets includes {name}. Name only linear layers inside the blocks; "
                "model.lora.modules_to_save trains other layers whole."
            )
        if reason := _why_no_adapter(model, name):
            raise ConfigError(f"model.lora.targets includes {name}, but {reason}. Leave it out, as {ALL_LINEAR} does.")
    return [name for name in candidates if name in selected]


def _why_no_adapter(model: Any, name: str) -> str | None:
    own_name = name.rpartition(".")[2]
    if own_name == _NEVER_CALLED:
        return "the model would ignore its adapter"
    try:
        _check_lora_target_modules_mamba(LoraConfig(), model, own_name)
    except ValueError:
        return "PEFT takes no adapter there, since Mamba's kernels would ignore it"
    return None


def _ending_with(
    target: str, names: Iterable[str], key: str, usual: Iterable[str], also: Collection[str] = ()
) -> list[str]:
    found = [name for name in names if f".{name}".endswith(f".{target}") or name in also]
    if not found:
        advice = did_you_mean(target, {name.rpartition(".")[2] for name in usual})
        raise ConfigError(f"{key} does not fit this model, which has no {target}. {advice}")
    return found
