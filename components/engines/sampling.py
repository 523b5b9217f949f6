"""Drawing the next token of each row from a uniform number of that row's own, so that rows never affect each other."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from components.engines.base import Decoding
from components.errors import RunError

_SPAN = 256


def draw(logits: Tensor, uniforms: Tensor, decodings: Sequence[Decoding]) -> tuple[Tensor, Tensor]:
    """A token for each row of `logits` (rows, vocabulary), and its log-probability under what it was drawn from."""
    scores = logits.to(torch.float32, copy=True)
    peak = scores.amax(dim=1, keepdim=True)
    if not peak.isfinite().all():
        raise RunError("The model's logits are NaN or infinite: training has diverged. Lower optim.lr.")
    scores -= peak
    if any(decoding.temperature != 1 for decoding in decodings):
        scores /= scores.new_tensor([decoding.temperature or 1.0 for decoding in decodings])[:, None]
    for decoding in set(decodings):
        if decoding.temperature == 0 or decoding.top_p < 1 or decoding.top_k:
            rows = [row for row, own in enumerate(decodings) if own == decoding]
            scores[rows] = _truncated(scores[rows], decoding)

    # The inverse of the distribution function, in two levels: a running sum over the whole vocabulary is slow.
    masses = scores.exp_()
    spans = (pad(masses, (0, extra)) if (extra := -masses.shape[1] % _SPAN) else masses).view(len(masses), -1, _SPAN)
    every_row = torch.arange(len(masses), device=masses.device)
    span, within, total = _invert(spans.sum(dim=2), uniforms.to(masses.device))
    offset, _, _ = _invert(spans[every_row, span], within)
    return span * _SPAN + offset, (spans[every_row, span, offset] / total).log().float()


def _invert(masses: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The bin that each uniform falls into, where in that bin (a uniform again), and the total mass."""
    edges = pad(masses.double().cumsum(dim=1), (1, 0))
    total = edges[:, -1]
    point = (uniforms.clamp(max=1 - 1e-12) * total)[:, None]
    index = torch.searchsorted(edges, point, right=True) - 1
    low, high = edges.gather(1, index), edges.gather(1, index + 1)
    return index[:, 0], ((point - low) / (high - low))[:, 0], total


def _truncated(scores: Tensor, decoding: Decoding) -> Tensor:
    """Top-k first, then top-p over what is left. Greedy is top-1."""
    if decoding.temperature == 0:
        ranked, order = scores.max(dim=1, keepdim=True)
    else:
        ranked, order = scores.topk(min(decoding.top_k or scores.shape[1], scores.shape[1]))
    if decoding.top_p < 1:
        probabilities = ranked.softmax(dim=1)
        ranked = ranked.masked_fill(probabilities.cumsum(dim=1) - probabilities >= decoding.top_p, -torch.inf)
    return torch.full_like(scores, -torch.inf).scatter_(1, order, ranked)
