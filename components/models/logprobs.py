"""Two ways to compute a model's outputs at the sampled tokens. Each result is flat, one sequence after another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from components.models.fast.chunked_head import KEPT_ELEMENTS, chosen_logprobs
from components.models.fast.prefix_tree import PrefixTree
from components.models.vision.inputs import VisionInputs
from components.types import ImageSource, TokenSequence
from components.types.needs import Key, Need, Statistic
from components.utils.fast_path import FastPath

if TYPE_CHECKING:
    from components.models.fast.flex import Flex

TokenOutputs = dict[Key, Tensor]


@dataclass(frozen=True)
class Forward:
    """A forward pass that has got as far as the head."""

    hidden: Callable[[], Tensor]
    """(tokens, width): the state from which each sampled token was predicted."""
    through_head: Callable[[Sequence[Statistic]], TokenOutputs]
    """The log-probabilities, and these statistics."""


def plain_forward(
    model: Any, vision: VisionInputs, sequences: Sequence[TokenSequence], device: torch.device
) -> Forward:
    """A padded batch through the model's own forward pass: right for any architecture, and the fast path's oracle."""
    tokens = pad_sequence([torch.tensor(each.tokens).long() for each in sequences], batch_first=True).to(device)
    lengths = torch.tensor([len(each.tokens) for each in sequences], device=device)
    real = torch.arange(tokens.shape[1], device=device) < lengths[:, None]
    inputs = vision.padded_inputs(tokens, _images(sequences))
    states: list[Tensor] = []
    with model.get_output_embeddings().register_forward_pre_hook(lambda head, inputs: states.append(inputs[0])):
        logits = model(**inputs, attention_mask=real.long(), use_cache=False).logits
    positions = [each.positions for each in sequences]
    rows = torch.from_numpy(np.repeat(np.arange(len(sequences)), list(map(len, positions)))).to(device)
    columns = torch.from_numpy(np.concatenate(positions)).to(device)
    temperatures = torch.from_numpy(_temperatures(sequences)).to(device)
    return Forward(
        lambda: states[0][rows, columns - 1],
        lambda statistics: _of_logits(logits[rows, columns - 1], temperatures, tokens[rows, columns], statistics),
    )


def fast_forward(
    model: Any,
    vision: VisionInputs,
    sequences: Sequence[TokenSequence],
    device: torch.device,
    dtype: torch.dtype,
    savings: FastPath,
    *,
    flex: "Flex | None",
) -> Forward:
    """Each shared beginning is computed once, and logits only where a token was sampled."""
    inputs = [each.tokens[:-1].tolist() for each in sequences]
    tree = PrefixTree(inputs, device, shared=savings.shared_prefixes, sparse=savings.sparse_attention, flex=flex)
    predictors = np.concatenate([path[each.positions - 1] for path, each in zip(tree.paths, sequences, strict=True)])
    distributions, inverse = np.unique(np.stack([predictors, _temperatures(sequences)]), axis=1, return_inverse=True)
    nodes, temperatures = torch.from_numpy(distributions).to(device)
    is_scaled = bool((distributions[1] != 1).any())
    rows = torch.from_numpy(inverse).flatten().to(device)
    targets = torch.from_numpy(np.concatenate([each.tokens[each.positions] for each in sequences])).long().to(device)
    hidden = vision.packed_states(tree, tree, inputs, _images(sequences))[nodes.long()]
    weight = model.get_output_embeddings().weight

    def of_tokens(rows: Tensor, targets: Tensor, statistics: Sequence[Statistic]) -> TokenOutputs:
        return _of_logits(hidden[rows] @ weight.T, temperatures[rows].float(), targets, statistics)

    def through_head(statistics: Sequence[Statistic]) -> TokenOutputs:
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


def _of_logits(logits: Tensor, temperatures: Tensor, targets: Tensor, statistics: Sequence[Statistic]) -> TokenOutputs:
    logprobs = (logits.float() / temperatures[:, None]).log_softmax(dim=1)
    outputs: TokenOutputs = {Need.LOGPROBS: logprobs.gather(1, targets[:, None])[:, 0]}
    return outputs | {statistic: statistic(logprobs, targets) for statistic in statistics}


def _images(sequences: Sequence[TokenSequence]) -> list[ImageSource]:
    return [image for each in sequences for image in each.images]


def _temperatures(sequences: Sequence[TokenSequence]) -> np.ndarray:
    """A greedy response is scored as at temperature 1, since a shaper may need the log-probabilities of one."""
    temperatures = np.concatenate([each.temperatures for each in sequences], dtype=np.float32)
    return np.where(temperatures == 0, np.float32(1), temperatures)
