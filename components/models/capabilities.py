"""Which of the update's savings hold for an architecture, found by comparing each with the plain computation.

The comparison runs on a miniature, so it depends on the config alone: it is the same on each rank and after a resume,
and `plan` can make it too.
"""

import copy
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

from components.models import sharding
from components.models.attention_layout import AttentionOptions, Unsupported
from components.models.current_pass import CurrentPass, running
from components.models.fast.attention import attention_configs
from components.models.fast.lean_layers import find_lean_forms
from components.models.fast.miniature import first_line, in_whole_model, miniature, undisturbed
from components.models.fast.model_head import LogitTransform, states_before_head
from components.models.fast.prefix_tree import PrefixTree
from components.models.moe.experts import expert_modules
from components.models.runner import ModelRunner, Structure
from components.models.vision.token_types import attends_causally_in_images
from components.types import Routes, TokenSequence
from components.types.needs import Need
from components.utils.fast_path import ALL_SAVINGS, FastPath

SEQUENCES = ((*range(20, 29), *range(40, 46)), (*range(20, 29), 40, *range(60, 62)), tuple(range(99, 86, -1)))
"""Longer than a miniature's attention windows, of several lengths, and two with a prefix in common."""
ROUTING_REPLAY = "routing_replay"

_SAVINGS = ("chunked_head", "packing", "shared_prefixes", "lean_layers", "grouped_experts")
_TOLERANCE = 1e-3
_CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class Capabilities:
    refused: Mapping[str, str]
    """Why a saving does not hold, by the name of its switch. `ROUTING_REPLAY` may be among them."""
    structure: Structure = field(default_factory=Structure)
    attention_shapes: Collection[tuple[int, int, int]] = ()
    """The query heads, the key heads and the width of a key, for each kind of attention layer."""
    softcap: float | None = None
    has_sinks: bool = False
    """These two are as in `AttentionOptions`."""
    miniature: Any = None
    """For further comparisons, on a copy. None if none can be built."""
    head_factor: int = 1
    """How many times as many heads the model has as its miniature."""

    def __deepcopy__(self, memo: Any) -> "Capabilities":
        return self

    def allowed(self, savings: FastPath) -> FastPath:
        return savings.without(*self.refused.keys() - {ROUTING_REPLAY})


_known: dict[tuple[type, str], Capabilities] = {}


def capabilities(kind: Any, config: Any) -> Capabilities:
    """Return what holds for the model class `kind` with this config."""
    key = kind, repr(config.to_dict() | {"_name_or_path": None, "dtype": None})
    if key not in _known:
        with undisturbed():
            _known[key] = _compare(kind, config)
    return _known[key]


def capabilities_of(config: Any, *, trust_remote_code: bool = False) -> Capabilities:
    """The same, for the class that transformers has for this config."""
    auto: Any = AutoModelForImageTextToText
    if type(config) not in auto._model_mapping:
        auto = AutoModelForCausalLM
    if type(config) in auto._model_mapping:
        return capabilities(auto._model_mapping[type(config)], config)
    with torch.device("meta"):
        kind = type(auto.from_config(config, trust_remote_code=trust_remote_code))
    return capabilities(kind, config)


def why_not_context_parallel(config: Any, size: int, *, trust_remote_code: bool = False) -> str | None:
    """Return why `size` ranks cannot share this model's sequences, or None if they can."""
    found = capabilities_of(config, trust_remote_code=trust_remote_code)
    if reason := found.refused.get("packing"):
        return f"its sequences cannot be packed into one row ({reason})"
    if mixers := found.structure.mixers:
        return f"it has layers such as {mixers[0]} that read a sequence from its start, without attention"
    for heads, key_heads, _ in found.attention_shapes:
        if heads % size or (key_heads % size and size % key_heads):
            return f"its {heads} query heads and {key_heads} key heads cannot be shared evenly among {size} ranks"
    return None


def why_not_equal(compute: Callable[[], Tensor], expected: Tensor) -> str | None:
    """Return None if `compute` gives these log-probabilities, and otherwise what happened instead."""
    try:
        difference = (compute() - expected).abs().max().item()
    except Exception as error:  # A model can fail in any way at what it was not written for.
        return first_line(error)
    return None if difference <= _TOLERANCE else "it differs from the plain computation"


def plain_logprobs(model: Any, sequence: Collection[int]) -> Tensor:
    """(tokens, vocabulary): the model's own distribution after each token of one sequence."""
    logits: Tensor = model(input_ids=torch.tensor([list(sequence)]), use_cache=False).logits[0]
    return logits.log_softmax(dim=1)


def _compare(kind: Any, config: Any) -> Capabilities:
    try:
        model = miniature(kind, config)
    except Unsupported as reason:
        return Capabilities(dict.fromkeys(_SAVINGS, str(reason)))
    sequences = [TokenSequence(np.array(each), [(1, len(each))], np.ones(len(each) - 1)) for each in SEQUENCES]
    expected = torch.cat([plain_logprobs(model, each)[range(len(each) - 1), each[1:]] for each in SEQUENCES])
    trace = _Trace(model)
    forms = find_lean_forms(model)
    mixers, twins = in_whole_model(model, trace.mixers), in_whole_model(model, forms)
    lean_forms = {name: forms[twin] for name, twin in twins.items()}
    structure = Structure(tuple(mixers), lean_forms, packs_images=attends_causally_in_images(model))

    def why_not(*savings: str) -> str | None:
        def compute() -> Tensor:
            runner = ModelRunner(
                copy.deepcopy(model), ALL_SAVINGS.without("cpu_kernels", *{*_SAVINGS} - {*savings}), structure
            )
            if runner.savings.chunked_head:
                runner.logit_transform = _logit_transform(model)
            return runner.forward(sequences, _CPU, torch.float32).logprobs([])[Need.LOGPROBS]

        return why_not_equal(compute, expected)

    reasons: dict[str, str | None] = {}
    if why_not(*_SAVINGS):
        reasons = {saving: why_not(saving) for saving in _SAVINGS if saving != "shared_prefixes"}
        reasons["shared_prefixes"] = reasons["packing"] or why_not("packing", "shared_prefixes")
        if together := why_not(*(saving for saving, reason in reasons.items() if not reason)):
            reasons = {saving: reason or together for saving, reason in reasons.items()}
    if expert_modules(model):
        reasons[ROUTING_REPLAY] = why_not_equal(lambda: _with_replay(model, sequences), expected)
        structure = replace(structure, has_routers=not reasons[ROUTING_REPLAY])
    factor = _heads(config) // _heads(model.config)
    return Capabilities(
        {name: reason for name, reason in reasons.items() if reason},
        structure,
        sorted((heads * factor, key_heads * factor, width) for heads, key_heads, width in trace.shapes),
        next((options.softcap for options in trace.options if options.softcap), None),
        any(options.sinks is not None for options in trace.options),
        model,
        factor,
    )


def _heads(config: Any) -> int:
    heads = config.get_text_config().to_dict().get("num_attention_heads") or getattr(config, "num_attention_heads", 1)
    return heads if isinstance(heads, int) else 1


def _logit_transform(model: Any) -> LogitTransform:
    _, returned = states_before_head(model, {"input_ids": torch.tensor(SEQUENCES[:1]), "use_cache": False})
    return LogitTransform.read_from(returned, len(model.get_output_embeddings().weight))


def _with_replay(model: Any, sequences: list[TokenSequence]) -> Tensor:
    """Replay each token's own experts in rising order, which changes no result but shows in what the experts get."""
    runner, given = ModelRunner(copy.deepcopy(model), FastPath(enabled=False), Structure(has_routers=True)), []
    for experts in expert_modules(runner.model).values():
        experts.register_forward_pre_hook(lambda module, arguments: given.append(arguments[1]))
    results = []
    for sequence in sequences:
        recorded = runner.forward([sequence], _CPU, torch.float32).routing
        assert recorded
        routes = Routes.of(recorded.choices().numpy(), 256)
        if recorded.logits.keys() != recorded.chosen.keys():
            raise Unsupported("its routers are not linear layers")
        given.clear()
        replayed = runner.forward([replace(sequence, routes=routes)], _CPU, torch.float32, replays=True)
        if not np.array_equal(torch.stack(given, dim=1).numpy(), routes.array):
            raise Unsupported("its routers do not choose their experts by one top-k")
        results.append(replayed.logprobs([])[Need.LOGPROBS])
    return torch.cat(results)


class _Trace:
    """One pass over a single sequence, which shows a model's attention layers and what else in it mixes tokens."""

    def __init__(self, model: Any) -> None:
        self.shapes: set[tuple[int, int, int]] = set()
        self.options: list[AttentionOptions] = []
        self._tree = PrefixTree(SEQUENCES[:1], _CPU)
        self._calls: dict[Any, Any] = {}
        """The arguments of each part of a block, unless that has called the attention interface."""
        self._latest: Any = None
        with ExitStack() as stack:
            for part in (part for block in sharding.blocks(model) for part in block.children()):
                stack.enter_context(part.register_forward_pre_hook(self._note_call, with_kwargs=True))
            stack.enter_context(running(CurrentPass(self, attention_configs(model))))
            inputs = {"input_ids": self._tree.tokens[None], "position_ids": self._tree.positions[None]}
            try:
                model(**inputs, use_cache=False)
            except Exception:  # The comparison of packing fails in the same way, and keeps the reason.
                self._calls.clear()
        first_of_kind = {type(part): part for part in reversed(self._calls)}
        kinds = {kind for kind, part in first_of_kind.items() if self._mixes(part)}
        self.mixers = tuple(name for name, part in model.named_modules() if part in self._calls and type(part) in kinds)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, options: AttentionOptions) -> Tensor:
        self._calls.pop(self._latest, None)
        self.shapes.add((query.shape[1], key.shape[1], key.shape[3]))
        self.options.append(options)
        return self._tree.attend(layer, query, key, value, options)

    def _note_call(self, part: Any, arguments: Any, named: Any) -> None:
        self._latest, self._calls[part] = part, (arguments, named)

    def _mixes(self, part: Any) -> bool:
        """Whether its output for the last token depends on its input for those before."""
        arguments, named = self._calls[part]

        def with_other_past(states: Tensor) -> Tensor:
            if not states.is_floating_point() or states.shape[:2] != (1, len(self._tree.tokens)):
                return states
            return torch.cat([torch.randn_like(states[:, :-1]), states[:, -1:]], dim=1)

        other_arguments, other_named = tree_map_only(Tensor, with_other_past, (arguments, named))
        usual, other = (
            tree_leaves(each)[0] for each in (part(*arguments, **named), part(*other_arguments, **other_named))
        )
        return usual.ndim == 3 and not torch.allclose(usual[:, -1], other[:, -1], atol=1e-4)
