"""A prefix tree's attention as one FlexAttention kernel, for GPUs: it skips masked blocks and builds no dense mask."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, flex_attention
from torch.nn.functional import pad

BLOCK = 128


def block_mask(depth: Tensor, last_descendant: Tensor, window: int | None) -> BlockMask:
    """Which blocks of keys each block of queries may need, worked out per block rather than per pair of tokens."""
    size = len(depth)
    blocks = -(-size // BLOCK)
    # The kernel reads whole blocks. A padding token is its own only descendant.
    padding = torch.arange(size, blocks * BLOCK, device=depth.device)
    depth, last_descendant = pad(depth, (0, len(padding))), torch.cat([last_descendant, padding])
    reach = depth.new_tensor(window or blocks * BLOCK)

    def visible(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (key <= query) & (query <= last_descendant[key]) & (depth[query] - depth[key] < reach)

    starts = torch.arange(blocks, device=depth.device) * BLOCK
    depths, furthest = depth.view(blocks, BLOCK), last_descendant.view(blocks, BLOCK).amax(dim=1)
    needed = (starts <= starts[:, None]) & (starts[:, None] <= furthest)
    needed &= depths.amin(dim=1)[:, None] - depths.amax(dim=1) < reach
    order = needed.int().argsort(dim=1, descending=True, stable=True)
    counts = needed.sum(dim=1)
    return BlockMask.from_kv_blocks(
        counts.int()[None, None], order.int()[None, None], BLOCK_SIZE=BLOCK, mask_mod=visible, seq_lengths=(size, size)
    )


def attend(query: Tensor, key: Tensor, value: Tensor, mask: BlockMask, scale: float) -> Tensor:
    return _kernel()(query, key, value, block_mask=mask, scale=scale, enable_gqa=True).transpose(1, 2)


@functools.cache
def _kernel() -> Callable[..., Any]:
    # With fullgraph, too many recompilations are an error rather than a silent return to dense scores.
    torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, 64)
    return torch.compile(flex_attention, dynamic=True, fullgraph=True)
