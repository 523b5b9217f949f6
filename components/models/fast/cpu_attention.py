"""A prefix tree's attention as one kernel on a CPU. It builds no mask, and copies no keys."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from components.kernels.library import Kernels, accepts, with_strides
from components.models.attention_layout import AttentionOptions

_MOST_PARTS = 8
"""Each part of the backward pass has its own copy of the keys' and values' gradients."""


@dataclass(frozen=True)
class CpuAttention:
    kernels: Kernels

    def on_tree(self, depth: Tensor, last_descendant: Tensor) -> "_OnTree":
        return _OnTree(self.kernels, depth.contiguous(), last_descendant.contiguous())


@dataclass(frozen=True)
class _OnTree:
    kernels: Kernels
    depth: Tensor
    last_descendant: Tensor

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, options: AttentionOptions) -> Tensor | None:
        fits = key.shape == value.shape and query.shape[2:] == key.shape[2:] == (len(self.depth), key.shape[3])
        if options.softcap is not None or options.sinks is not None or not (fits and accepts(query)):
            return None
        output: Tensor = _Attention.apply(self, options, query, key, value)
        return output

    def arguments(self, options: AttentionOptions, query: Tensor, key: Tensor, value: Tensor) -> tuple[Any, ...]:
        """Those that the forward and the backward kernel share."""
        _, heads, tokens, width = query.shape
        states = (*with_strides(query), *with_strides(key), *with_strides(value))
        sizes = tokens, heads, key.shape[1], width, min(options.window or tokens, tokens)
        return *states, self.depth, self.last_descendant, *sizes, float(options.scale)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, tree: _OnTree, options: AttentionOptions, query: Tensor, key: Tensor, value: Tensor
    ) -> Tensor:
        _, heads, tokens, width = query.shape
        output, log_totals = value.new_empty(1, tokens, heads, width), torch.empty(tokens, heads, dtype=torch.float32)
        tree.kernels("tree_attention", *tree.arguments(options, query, key, value), output, log_totals)
        ctx.tree, ctx.options = tree, options
        ctx.save_for_backward(query, key, value, output, log_totals)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, output, log_totals = ctx.saved_tensors
        _, key_heads, tokens, width = key.shape
        threads = torch.get_num_threads()
        parts = min(threads // math.gcd(threads, key_heads), _MOST_PARTS)
        grad_query, grad_states = torch.empty_like(output), log_totals.new_zeros(parts, 2, 1, tokens, key_heads, width)
        given = *ctx.tree.arguments(ctx.options, query, key, value), output, log_totals, grad.contiguous()
        ctx.tree.kernels("tree_attention_backward", *given, grad_query, grad_states, parts)
        grad_key, grad_value = grad_states.sum(dim=0).to(value.dtype).transpose(2, 3)
        return None, None, grad_query.transpose(1, 2), grad_key, grad_value
