"""The arithmetic that a step needs: each distinct prefix once forward, and trained ones three times more."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from components.advantages.base import Advantages
from components.models.fast.prefix_tree import PrefixTree
from components.types import Episode, Group


def step_flops(config: Any, groups: Sequence[Group], advantages: Advantages) -> float:
    scored = [episode for group in groups for episode in group.scored]
    trained = [episode for episode, values in zip(scored, advantages, strict=True) if values.any()]
    return forward_flops(config, scored) + 3 * forward_flops(config, trained)


def forward_flops(config: Any, episodes: Sequence[Episode]) -> float:
    """For a model of Llama's layout."""
    if not episodes:
        return 0.0
    tree = PrefixTree([episode.token_ids[:-1] for episode in episodes], torch.device("cpu"))
    ends = zip(tree.paths, episodes, strict=True)
    predictors = len(np.unique(np.concatenate([path[episode.prompt_length - 1 :] for path, episode in ends])))
    width, heads = config.hidden_size, config.num_attention_heads
    head_width = getattr(config, "head_dim", None) or width // heads
    weights = width * (2 * head_width * (heads + config.num_key_value_heads) + 3 * config.intermediate_size)
    layer = weights * len(tree.tokens) + 2 * heads * head_width * int((tree.positions + 1).sum())
    return 2.0 * (config.num_hidden_layers * layer + width * config.vocab_size * predictors)
