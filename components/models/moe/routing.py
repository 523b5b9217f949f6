"""Recording which experts a router chooses, and routing replay (Ma et al. 2025, arXiv:2510.11370).

Rounding makes a router choose other experts in the update than it did while sampling. Replay puts the sampler's choice
in place of the router's top-k. The weights of those experts still come from the router, which so keeps its gradient.

Routers differ in all but that top-k over the experts, so it is what is intercepted, and no family needs code here.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from components.models.current_pass import current
from components.models.moe.experts import expert_modules
from components.types import Routes


@dataclass
class Routing:
    """The routers' choices in one forward pass. Tokens are counted as in the flattened batch."""

    replayed: Tensor | None = None
    """(layers with experts, tokens, experts per token): the experts to use, or -1 where the router chooses."""
    chosen: dict[int, Tensor] = field(default_factory=dict)
    """By layer, (tokens, experts per token): the experts that were used."""
    logits: dict[int, Tensor] = field(default_factory=dict)
    """By layer, (tokens, experts): the router's logits, without their gradient."""

    @classmethod
    def replaying(
        cls, routes: Sequence[Routes | None], paths: Sequence[np.ndarray], places: np.ndarray, device: torch.device
    ) -> "Routing":
        """`paths` says where each sequence's tokens stand in the batch, and `places` which of those are computed."""
        known = [(each.array, path) for each, path in zip(routes, paths, strict=True) if each]
        if not known:
            return cls()
        replayed = np.full((places.max() + 1, *known[0][0].shape[1:]), -1, dtype=np.int16)
        for chosen, path in known:
            inside = np.flatnonzero(path[: len(chosen)] < len(replayed))
            replayed[path[inside]] = chosen[inside]
        return cls(torch.from_numpy(replayed[places]).to(device).transpose(0, 1))

    def choices(self) -> Tensor:
        """(tokens, layers with experts, experts per token)."""
        return torch.stack(list(self.chosen.values()), dim=1)

    def use(self, places: Tensor, owners: Tensor, count: int) -> Tensor:
        """Add up the tokens at `places` by their `owners`, of which there are `count`.

        The result is (owners, 2, layers, experts): how often each expert was chosen, and its total probability.
        """
        by_layer = []
        for layer, logits in self.logits.items():
            probabilities = logits[places].float().softmax(dim=1)
            picked = torch.zeros_like(probabilities).scatter_(1, self.chosen[layer][places], 1.0)
            both = torch.stack([picked, probabilities], dim=1)
            by_layer.append(both.new_zeros(count, *both.shape[1:]).index_add_(0, owners, both))
        return torch.stack(by_layer, dim=2)


def watch_routers(model: nn.Module) -> int:
    """Let a pass's `Routing` see the model's routers. Returns the number of experts in a layer."""
    count = 0
    for layer, (name, experts) in enumerate(expert_modules(model).items()):
        block, count = model.get_submodule(name.rpartition(".")[0]), experts.num_experts
        block.forward = functools.partial(_watched, block.forward, layer, count)
    return count


def _watched(forward: Callable[..., Any], layer: int, experts: int, *arguments: Any, **named: Any) -> Any:
    if (routing := current().routing) is None:
        return forward(*arguments, **named)
    with _RouterCalls(routing, layer, experts):
        return forward(*arguments, **named)


class _RouterCalls(TorchFunctionMode):
    """Sees the torch calls of one block: the product that gives a logit for each expert, and the top-k after it."""

    def __init__(self, routing: Routing, layer: int, experts: int) -> None:
        super().__init__()
        self._routing, self._layer, self._experts = routing, layer, experts
        self._logits: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is linear and result.shape[-1] == self._experts:
            self._logits = result
        elif func in (torch.topk, Tensor.topk) and args[0].shape[1:] == (self._experts,):
            return self._choose(args[0], result)
        return result

    def _choose(self, scores: Tensor, top: Any) -> Any:
        routing, layer = self._routing, self._layer
        if routing.replayed is not None:
            chosen = routing.replayed[layer].long()
            chosen = chosen.where(chosen >= 0, top.indices)
            top = type(top)((scores.gather(1, chosen), chosen))
        routing.chosen[layer] = top.indices
        if self._logits is not None:
            routing.logits[layer] = self._logits.detach().view(scores.shape)
        return top
