"""Sampling next tokens by inverse CDF. Each request brings its own random number, so none affects another."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from components.engines.base import Decoding
from components.errors import Diverged
from components.kernels.layers import log_totals
from components.kernels.library import Kernels, accepts

_SPAN, _FIRST_SORTED = 256, 128


def shaped(logits: Tensor, decodings: Sequence[Decoding]) -> Tensor:
    """Return the logits after temperature, top-k and top-p. Those of tokens that are not kept are -inf."""
    scores = logits
    if any(decoding.temperature != 1 for decoding in decodings):
        temperatures = [decoding.temperature or 1.0 for decoding in decodings]
        scores = scores / torch.tensor(temperatures, device=scores.device)[:, None]
    for decoding in set(decodings):
        if decoding.temperature == 0 or decoding.is_truncated:
            own = torch.tensor([slot for slot, each in enumerate(decodings) if each == decoding], device=scores.device)
            scores = scores.float().index_copy(0, own, _truncated(scores[own].float(), decoding))
    return scores


def kept_tokens(scores: Tensor) -> list[list[int]]:
    """For each row of shaped logits, the tokens that can be drawn."""
    is_kept = scores > -torch.inf
    return [row.tolist() for row in is_kept.nonzero()[:, 1].cpu().split(is_kept.sum(dim=1).tolist())]


def draw_from(
    scores: Tensor, uniforms: Tensor, slots: Sequence[int] | None, kernels: Kernels | None
) -> tuple[Tensor, Tensor]:
    """Return a token for each uniform random number, and its log-probability under the distribution that was sampled.

    `scores` (slots, vocabulary) are logits that have been `shaped`. `slots` says which each uniform draws from.
    """
    # The inverse of the distribution function, in two levels: a running sum over the whole vocabulary is slow.
    span_masses, masses_in = _by_spans(scores, kernels)
    if not span_masses.isfinite().all():
        raise Diverged("The model's logits are NaN or infinite: training has diverged. Lower optim.lr.")
    slot = torch.tensor(range(len(scores)) if slots is None else slots, device=scores.device)
    span, within, total = _invert(span_masses[slot], uniforms.to(scores.device))
    masses = masses_in(slot, span)
    offset, _, _ = _invert(masses, within)
    return span * _SPAN + offset, (masses.gather(1, offset[:, None])[:, 0] / total).log().float()


def _by_spans(scores: Tensor, kernels: Kernels | None) -> tuple[Tensor, Callable[[Tensor, Tensor], Tensor]]:
    """Return the probability of each span of the vocabulary, and a function for those of some spans' own tokens."""
    extra = -scores.shape[1] % _SPAN
    if not (kernels and accepts(scores)):
        masses = scores.softmax(dim=1, dtype=torch.float32)
        spans = (pad(masses, (0, extra)) if extra else masses).view(len(masses), -1, _SPAN)
        return spans.sum(dim=2), lambda slot, span: spans[slot, span]
    totals = log_totals(kernels, scores, torch.ones(len(scores)), _SPAN)
    total = totals.logsumexp(dim=1, keepdim=True)

    def masses_in(slot: Tensor, span: Tensor) -> Tensor:
        words = span[:, None] * _SPAN + torch.arange(_SPAN)
        own = scores[slot[:, None], words.clamp(max=scores.shape[1] - 1)]
        return (own - total[slot]).exp() * (words < scores.shape[1])

    return (totals - total).exp(), masses_in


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
        ranked, order = scores.topk(min(decoding.top_k or _FIRST_SORTED, scores.shape[1]))
    if decoding.top_p < 1 and decoding.temperature:
        total = (ranked if decoding.top_k else scores).logsumexp(dim=1, keepdim=True)
        most = min(decoding.top_k or scores.shape[1], scores.shape[1])
        while ranked.shape[1] < most and ((ranked - total).exp().sum(dim=1) < decoding.top_p).any():
            ranked, order = scores.topk(min(8 * ranked.shape[1], most))  # Sorting all of them is slow.
        probabilities = (ranked - total).exp()
        ranked = ranked.masked_fill(probabilities.cumsum(dim=1) - probabilities >= decoding.top_p, -torch.inf)
    return torch.full_like(scores, -torch.inf).scatter_(1, order, ranked)
