"""The attention of one decoding step as one kernel on a CPU, which reads the KV caches in the model's precision."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from components.engines.native.kv_cache import KvCache
from components.kernels.library import Kernels, with_strides
from components.models.attention_layout import AttentionOptions

_NO_WINDOW = 2**31


class CpuPagedAttention:
    """The attention layout of one new token in each slot, for which its response's cache has room already."""

    def __init__(self, kernels: Kernels, caches: Sequence[KvCache], sequences: Sequence[np.ndarray]) -> None:
        """Both are for the prompts and then for the responses. `sequences` says which of a cache's each slot reads."""
        self._kernels, self._caches = kernels, caches
        tables = (torch.from_numpy(cache.page_table(own)) for cache, own in zip(caches, sequences, strict=True))
        self._layouts = [
            (cache.page_count, cache.page_size, table, table.shape[1])
            for cache, table in zip(caches, tables, strict=True)
        ]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, options: AttentionOptions) -> Tensor:
        prompts, responses = (cache.layers[layer] for cache in self._caches)
        _, heads, slots, width = query.shape
        if not key.shape == value.shape == (1, responses.shape[2], len(self._layouts[0][2]), responses.shape[4]):
            raise ValueError(f"Keys of {key.shape} and values of {value.shape} do not suit the KV cache")
        output, sinks = query.new_empty(1, slots, heads, width), options.sinks
        self._kernels(
            "paged_attention",
            *(*with_strides(query), *with_strides(key), *with_strides(value)),
            *(prompts, *self._layouts[0], responses, *self._layouts[1]),
            *(slots, heads, key.shape[1], width, options.window or _NO_WINDOW),
            *(float(options.scale), float(options.softcap or 0), None if sinks is None else sinks.float(), output),
        )
        return output
