"""Decoders that change a model's logits before a token is drawn."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from components.engines.native.engine import Decoder
from components.types import ImageSource

Continuation = tuple[tuple[int, ...], list[int]]
"""A prompt, and the tokens of a response so far."""


class Combined:
    """A decoder whose logits are a function of several decoders' logits. All of them are fed the same tokens."""

    def __init__(self, decoders: Sequence[Decoder], combine: Callable[[list[Tensor]], Tensor]) -> None:
        self._decoders, self._combine = decoders, combine

    def start(self, prompts: Sequence[tuple[int, ...]], images: Sequence[ImageSource] = ()) -> Tensor:
        return self._combined([decoder.start(prompts, images) for decoder in self._decoders])

    def step(self, parents: Sequence[int], tokens: Sequence[int]) -> Tensor:
        return self._combined([decoder.step(parents, tokens) for decoder in self._decoders])

    def _combined(self, logits: Sequence[Tensor]) -> Tensor:
        size = min(each.shape[1] for each in logits)  # Sizes of one family pad their vocabulary differently.
        return self._combine([each[:, :size].float() for each in logits])


class Blend(Combined):
    """A decoder whose logits are the weighted sum of several decoders' logits."""

    def __init__(self, parts: Sequence[tuple[Decoder, float]]) -> None:
        def weighted_sum(logits: list[Tensor]) -> Tensor:
            return torch.stack([weight * each for each, (_, weight) in zip(logits, parts, strict=True)]).sum(dim=0)

        super().__init__([decoder for decoder, _ in parts], weighted_sum)


class Rescored:
    """A decoder that keeps the top k tokens, and adds to each logit `weight` times the reward of that continuation.

    With `keeps_the_rest`, the rewards are centred on their mean, and the other tokens keep their logits.
    """

    def __init__(
        self,
        decoder: Decoder,
        reward: Callable[[list[Continuation]], list[float]],
        k: int,
        weight: float,
        *,
        keeps_the_rest: bool = False,
    ) -> None:
        self._keeps_the_rest = keeps_the_rest
        self._decoder, self._reward, self._k, self._weight = decoder, reward, k, weight
        self._slots: list[Continuation] = []

    def start(self, prompts: Sequence[tuple[int, ...]], images: Sequence[ImageSource] = ()) -> Tensor:
        self._slots += (new := [(prompt, list[int]()) for prompt in prompts])
        return self._rescored(self._decoder.start(prompts, images), new)

    def step(self, parents: Sequence[int], tokens: Sequence[int]) -> Tensor:
        before = [self._slots[parent] for parent in parents]
        self._slots = [(prompt, [*said, token]) for (prompt, said), token in zip(before, tokens, strict=True)]
        return self._rescored(self._decoder.step(parents, tokens), self._slots)

    def _rescored(self, logits: Tensor, slots: Sequence[Continuation]) -> Tensor:
        top = logits.float().topk(min(self._k, logits.shape[1]))
        rows = zip(slots, top.indices.tolist(), strict=True)
        rewards = self._reward([(prompt, [*said, token]) for (prompt, said), tokens in rows for token in tokens])
        added = self._weight * top.values.new_tensor(rewards).view_as(top.values)
        if self._keeps_the_rest:
            return logits.float().scatter_add(1, top.indices, added - added.mean(dim=1, keepdim=True))
        scores = top.values + added
        return torch.full_like(logits, -math.inf, dtype=torch.float32).scatter(1, top.indices, scores)
