"""Decoders that change a model's logits before a token is drawn."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from components.engines.native.engine import Decoder
from components.types import ImageSource

Continuation = tuple[tuple[int, ...], list[int]]
"""A prompt, and the tokens of a response so far."""


class Blend:
    """A decoder whose logits are the weighted sum of several decoders' logits. All of them are fed the same tokens."""

    def __init__(self, parts: Sequence[tuple[Decoder, float]]) -> None:
        self._parts = parts

    def start(self, prompts: Sequence[tuple[int, ...]], images: Sequence[ImageSource] = ()) -> Tensor:
        return self._sum(lambda decoder: decoder.start(prompts, images))

    def step(self, parents: Sequence[int], tokens: Sequence[int]) -> Tensor:
        return self._sum(lambda decoder: decoder.step(parents, tokens))

    def _sum(self, advance: Callable[[Decoder], Tensor]) -> Tensor:
        logits = [weight * advance(decoder).float() for decoder, weight in self._parts]
        size = min(each.shape[1] for each in logits)  # Sizes of one family pad their vocabulary differently.
        return torch.stack([each[:, :size] for each in logits]).sum(dim=0)


class Rescored:
    """A decoder that keeps the top k tokens, and adds to each logit `weight` times the reward of that continuation."""

    def __init__(
        self, decoder: Decoder, reward: Callable[[list[Continuation]], list[float]], k: int, weight: float
    ) -> None:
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
        scores = top.values + self._weight * top.values.new_tensor(rewards).view_as(top.values)
        return torch.full_like(logits, -math.inf, dtype=torch.float32).scatter(1, top.indices, scores)
