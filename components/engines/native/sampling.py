"""Sampling next tokens by inverse CDF. Each request brings its own random number, so none affects another."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from components.engines.base import Decoding
from components.errors import Diverged

_SPAN = 256


def draw(
    logits: Tensor, uniforms: Tensor, decodings: Sequence[Decoding], slots: Sequence[int] | None = None
) -> tuple[Tensor, Tensor]:
    """Return a token for each uniform random number, and its log-probability under the distribution that was sampled.

    `logits` (slots, vocabulary) and `decodings` give the distributions. `slots` says which each uniform draws from.
    """
    scores = logits
    if any(decoding.temperature != 1 for decoding in decodings):
        temperatures = [decoding.temperature or 1.0 for decoding in decodings]
        scores = scores / torch.tensor(temperatures, device=scores.device)[:, None]
    for decoding in set(decodings):
        if decoding.temperature == 0 or decoding.top_p < 1 or decoding.top_k:
            own = torch.tensor([slot for slot, each in enumerate(decodings) if each == decoding], device=scores.device)
            scores = scores.float().index_copy(0, own, _truncated(scores[own].float(), decoding))

    # The inverse of the distribution function, in two levels: a running sum over the whole vocabulary is slow.
    masses = scores.softmax(dim=1, dtype=torch.float32)
    spans = (pad(masses, (0, extra)) if (extra := -masses.shape[1] % _SPAN) else masses).view(len(masses), -1, _SPAN)
    span_masses = spans.sum(dim=2)
    if not span_masses.isfinite().all():
        raise Diverged("The model's logits are NaN or infinite: training has diverged. Lower optim.lr.")
    slot = torch.tensor(range(len(masses)) if slots is None else slots, device=masses.device)
    span, within, total = _invert(span_masses[slot], uniforms.to(masses.device))
    offset, _, _ = _invert(spans[slot, span], within)
    return span * _SPAN + offset, (spans[slot, span, offset] / total).log().float()


def _invert(masses: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the bin that each uniform falls into, its position within that bin (again uniform), and the total mass."""
    edges = pad(masses.double().cumsum(dim=1), (1, 0))
    total = edges[:, -1]
    point = (uniforms.clamp(max=1 - 1e-12) * total)[:, None]
    index = torch.searchsorted(edges, point, right=True) - 1
    low, high = edges.gather(1, index), edges.gather(1, index + 1)
    return index[:, 0], ((point - low) / (high - low))[:, 0], total


def _truncated(scores: Tensor, decoding: Decoding) -> Tensor:
    """Mask all scores outside the top k, and then those outside the top p of the rest. Greedy decoding is top-1."""
    if decoding.temperature == 0:
        ranked, order = scores.max(dim=1, keepdim=True)
    else:
        ranked, order = scores.topk(min(decoding.top_k or scores.shape[1], scores.shape[1]))
    if decoding.top_p < 1:
        probabilities = ranked.softmax(dim=1)
        ranked = ranked.masked_fill(probabilities.cumsum(dim=1) - probabilities >= decoding.top_p, -torch.inf)
    return torch.full_like(scores, -torch.inf).scatter_(1, order, ranked)
