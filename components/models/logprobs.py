"""Two ways to read a model at the sampled tokens. Each result is one flat tensor, episode after episode."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from components.fast_path import FastPath
from components.models.chunked_head import KEPT_ELEMENTS, chosen_logprobs
from components.models.prefix_tree import PrefixTree
from components.models.sight import Sight
from components.needs import Key, Need, Statistic
from components.types import Episode, Picture

if TYPE_CHECKING:
    from components.models.flex import Flex

Readings = dict[Key, Tensor]


@dataclass(frozen=True)
class Forward:
    """A forward pass that has got as far as the head."""

    hidden: Callable[[], Tensor]
    """(tokens, width): the state from which each sampled token was predicted."""
    through_head: Callable[[Sequence[Statistic]], Readings]
    """The log-probabilities, and these statistics."""


def plain_forward(model: Any, sight: Sight, episodes: Sequence[Episode], device: torch.device) -> Forward:
    """A padded batch through the model's own forward pass: right for any architecture, and the fast path's oracle."""
    tokens = pad_sequence([torch.tensor(episode.tokens) for episode in episodes], batch_first=True).to(device)
    lengths = torch.tensor([len(episode.tokens) for episode in episodes], device=device)
    real = torch.arange(tokens.shape[1], device=device) < lengths[:, None]
    inputs = sight.padded_inputs(tokens, _pictures(episodes))
    states: list[Tensor] = []
    with model.get_output_embeddings().register_forward_pre_hook(lambda head, inputs: states.append(inputs[0])):
        logits = model(**inputs, attention_mask=real.long(), use_cache=False).logits
    rows = torch.tensor([row for row, episode in enumerate(episodes) for _ in episode.sampled], device=device)
    columns = torch.tensor([position for episode in episodes for position in episode.sampled], device=device)
    temperatures = torch.tensor(_temperatures(episodes), device=device)
    return Forward(
        lambda: states[0][rows, columns - 1],
        lambda statistics: _of_logits(logits[rows, columns - 1], temperatures, tokens[rows, columns], statistics),
    )


def fast_forward(
    model: Any,
    sight: Sight,
    episodes: Sequence[Episode],
    device: torch.device,
    dtype: torch.dtype,
    savings: FastPath,
    *,
    flex: "Flex | None",
) -> Forward:
    """Each shared beginning is computed once, and logits only where a token was sampled."""
    sequences = [episode.tokens[:-1] for episode in episodes]
    tree = PrefixTree(sequences, device, shared=savings.shared_prefixes, sparse=savings.sparse_attention, flex=flex)
    predictors = np.concatenate(
        [path[np.array(episode.sampled) - 1] for path, episode in zip(tree.paths, episodes, strict=True)]
    )
    distributions, inverse = np.unique(np.stack([predictors, _temperatures(episodes)]), axis=1, return_inverse=True)
    nodes, temperatures = torch.from_numpy(distributions).to(device)
    is_scaled = bool((distributions[1] != 1).any())
    rows = torch.from_numpy(inverse).flatten().to(device)
    targets = torch.tensor([episode.tokens[at] for episode in episodes for at in episode.sampled], device=device)
    hidden = sight.packed_states(tree, tree, sequences, _pictures(episodes))[nodes.long()]
    weight = model.get_output_embeddings().weight

    def of_tokens(rows: Tensor, targets: Tensor, statistics: Sequence[Statistic]) -> Readings:
        return _of_logits(hidden[rows] @ weight.T, temperatures[rows].float(), targets, statistics)

    def through_head(statistics: Sequence[Statistic]) -> Readings:
        at_once = max(1, KEPT_ELEMENTS[device.type] // len(weight))
        if savings.chunked_head and not statistics:
            chosen = chosen_logprobs(hidden, weight, temperatures.float(), rows, targets, dtype, is_scaled=is_scaled)
            return {Need.LOGPROBS: chosen}
        if not savings.chunked_head or len(rows) <= at_once:
            return of_tokens(rows, targets, statistics)
        # A statistic needs the whole vocabulary at once, so here it is the tokens that are taken a few at a time.
        chunks = zip(rows.split(at_once), targets.split(at_once), strict=True)
        parts = [checkpoint(of_tokens, *chunk, statistics, use_reentrant=False) for chunk in chunks]
        return {key: torch.cat([part[key] for part in parts]) for key in parts[0]}

    return Forward(lambda: hidden[rows], through_head)


def _of_logits(logits: Tensor, temperatures: Tensor, targets: Tensor, statistics: Sequence[Statistic]) -> Readings:
    logprobs = (logits.float() / temperatures[:, None]).log_softmax(dim=1)
    readings: Readings = {Need.LOGPROBS: logprobs.gather(1, targets[:, None])[:, 0]}
    return readings | {statistic: statistic(logprobs, targets) for statistic in statistics}


def _pictures(episodes: Sequence[Episode]) -> list[Picture]:
    return [picture for episode in episodes for picture in episode.task.images]


def _temperatures(episodes: Sequence[Episode]) -> list[float]:
    """A greedy response is read as at 1: a shaper may measure ReMax's baseline."""
    return [episode.temperatures[position] or 1.0 for episode in episodes for position in episode.sampled]
