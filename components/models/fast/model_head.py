"""Running a whole Hugging Face model without the logits of every token, which take tokens × vocabulary in memory."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from components.models.attention_layout import Unsupported

_SMALL, _LARGE, _RANGE = 2.0**-10, 2.0**20, 60.0


@dataclass(frozen=True)
class LogitTransform:
    """What a model does to its head's output: it multiplies by `scale`, and then takes softcap × tanh(x / softcap)."""

    scale: float = 1.0
    softcap: float | None = None

    def __call__(self, logits: Tensor) -> Tensor:
        if self.scale != 1:
            logits = logits.float() * self.scale
        return logits if self.softcap is None else self.softcap * (logits.float() / self.softcap).tanh()

    @classmethod
    def read_from(cls, returned: Tensor, vocabulary: int) -> "LogitTransform":
        """Find the transform from what the model returned when its head gave `marker_logits`."""
        returned, given = returned.detach().flatten().cpu(), marker_logits(vocabulary, torch.device("cpu")).flatten()
        if returned.shape == given.shape:
            scale, largest = returned[0].item() / _SMALL, returned[1].item()
            found = cls(scale, largest if largest < scale * _LARGE / 2 else None)
            if torch.allclose(found(given), returned.float(), rtol=1e-5, atol=1e-5):
                return found
        raise Unsupported("the model changes its logits by more than a scale and a soft cap")


def marker_logits(vocabulary: int, device: torch.device) -> Tensor:
    """(1, 1, vocabulary): a tiny logit that shows a scale, a huge one that shows a cap, and a range to check both."""
    spread = torch.linspace(-_RANGE, _RANGE, vocabulary - 2, device=device)
    return torch.cat([spread.new_full((1,), _SMALL), spread.new_full((1,), _LARGE), spread])[None, None]


def states_before_head(model: Any, inputs: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    """Return the head's input, (rows × length, width), and what the model made of `marker_logits` as its output."""
    head, states = model.get_output_embeddings(), []

    def skip(hidden: Tensor) -> Tensor:
        states.append(hidden)
        return marker_logits(len(head.weight), hidden.device)

    own_forward, head.forward = vars(head).get("forward"), skip
    try:
        returned = model(**inputs).logits
    finally:
        del head.forward
        if own_forward:
            head.forward = own_forward
    if len(states) != 1:
        raise Unsupported("the model does not compute its logits by one call of its head")
    return states[0].flatten(0, 1), returned


def output_at(model: Any, inputs: Mapping[str, Any], choose: Callable[[Tensor], Tensor]) -> Any:
    """Return the model's output with logits for only those states that `choose` takes of (rows, length, width)."""
    with model.get_output_embeddings().register_forward_pre_hook(lambda head, given: choose(given[0])):
        return model(**inputs)
