"""The attention of one decoding step over paged KV caches, read in place.

Every page is one small matrix product with the queries that read it. The pages of a sequence are then joined as in
flash decoding: by their common maximum, and the sum of their weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from components.engines.native.kv_cache import KvCache
from components.models.attention_layout import AttentionOptions


def page_readers(
    cache: KvCache, slots_of: np.ndarray, positions: np.ndarray, slots: int, *, all_pages: bool
) -> np.ndarray:
    """Return which queries read each page, shaped (3, page, head, reader).

    `slots_of` is (sequence, reader): the slots that read each of the cache's sequences, filled up with -1. `positions`
    is, for each slot, how far its new token stands from that sequence's start. The three results are the query's
    number (slot × heads + head), how many of the page's tokens it sees, and how far the first of them lies back.
    """
    pages, sequences, starts = cache.owners()
    count = cache.page_count if all_pages else pages.max() + 1
    found = np.zeros((3, count, slots_of.shape[1]), dtype=np.int64)
    # A reader that sees nothing adds zero to its slot. They are spread over the slots, so that no sum is long.
    found[0] = np.arange(found[0].size).reshape(found[0].shape) % slots
    readers = slots_of[sequences]
    found[0, pages] = np.where(readers >= 0, readers, found[0, pages])
    found[1, pages] = np.where(readers >= 0, (cache.lengths[sequences] - starts)[:, None], 0)
    found[2, pages] = positions[readers] - starts[:, None]
    by_head = np.repeat(found[:, :, None], cache.heads, axis=2)
    by_head[0] = by_head[0] * cache.heads + np.arange(cache.heads)[:, None]
    return by_head


def by_query(readers: Sequence[np.ndarray], queries: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of all readers sorted by their query, and the offset at which each query's readers begin."""
    numbers = np.concatenate([each[0].ravel() for each in readers])
    counts = np.bincount(numbers, minlength=queries)
    return numbers.argsort(kind="stable"), counts.cumsum() - counts


@dataclass
class PagedAttention:
    """The attention layout of one new token in each slot. The token is written to the last of the KV caches."""

    caches: Sequence[KvCache]
    readers: Sequence[Tensor]
    """For each cache, what `page_readers` gives."""
    order: Tensor
    offsets: Tensor
    """These two are what `by_query` gives."""
    writers: Tensor
    """For each slot, the slot whose token it writes to the KV cache. A padding slot repeats the first."""
    locations: tuple[Tensor, Tensor]
    _biases: dict[int | None, list[Tensor]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._queries = [each[0].flatten() for each in self.readers]
        self._all_queries = torch.cat(self._queries)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, options: AttentionOptions) -> Tensor:
        window = options.window
        _, heads, slots, width = key.shape
        self.caches[-1].write(layer, self.locations, torch.cat([key, value]).permute(2, 0, 1, 3)[self.writers])
        if window not in self._biases:
            self._biases[window] = [_bias(*pair, window) for pair in zip(self.caches, self.readers, strict=True)]
        pages = [
            cache.layers[layer][:, : readers.shape[1]].flatten(1, 2)
            for cache, readers in zip(self.caches, self.readers, strict=True)
        ]
        # The query heads that share a key head are so many queries to it: (slot × head, group, width).
        queries = query[0].transpose(0, 1).reshape(slots * heads, -1, width).to(pages[0].dtype)
        group = queries.shape[1]

        scores = []  # For each cache: (reader, group, position in the page).
        for (keys, _), numbers, bias in zip(pages, self._queries, self._biases[window], strict=True):
            products = _float32_product(queries.index_select(0, numbers).view(len(keys), -1, width), keys.mT)
            products = products.view(len(numbers), group, -1)
            if options.softcap is None:
                scores.append(bias.add(products, alpha=options.scale))
            else:
                scores.append(bias.add(products.mul_(options.scale / options.softcap).tanh_(), alpha=options.softcap))
        tops = torch.cat([each.amax(dim=2) for each in scores])
        top = tops.new_full((slots * heads, group), torch.finfo(tops.dtype).min)
        top.scatter_reduce_(0, self._all_queries[:, None].expand_as(tops), tops, "amax")

        sums, totals = [], []
        for (_, values), numbers, own in zip(pages, self._queries, scores, strict=True):
            weights = own.sub_(top.index_select(0, numbers)[:, :, None]).exp_()
            totals.append(weights.sum(dim=2))
            by_page = weights.to(values.dtype).view(len(values), -1, values.shape[1])
            sums.append(_float32_product(by_page, values).view(len(numbers), -1))
        # The largest weight of a real slot is 1, so the bound only keeps a slot of padding finite.
        total = self._sum_by_query(totals).clamp_(min=1)
        if options.sinks is not None:
            total += (options.sinks.float().view(heads, group).repeat(slots, 1) - top).exp_()
        output = self._sum_by_query(sums).view(-1, group, width).div_(total[:, :, None])
        return output.to(query.dtype).view(1, slots, -1, width)

    def _sum_by_query(self, parts: list[Tensor]) -> Tensor:
        """Unlike `index_add`, this adds in a fixed order on a GPU too."""
        return embedding_bag(self.order, torch.cat(parts), self.offsets, mode="sum")


def _bias(cache: KvCache, readers: Tensor, window: int | None) -> Tensor:
    _, seen, distance = readers.flatten(1)[:, :, None]
    offsets = torch.arange(cache.page_size, device=readers.device)
    visible = offsets < seen
    if window:
        visible &= distance - offsets < window
    return torch.zeros_like(visible, dtype=torch.float32).masked_fill_(~visible, -torch.inf)[:, None]


def _float32_product(left: Tensor, right: Tensor) -> Tensor:
    """Multiply in float32 whatever the inputs' dtype, since some models' attention scores run into the hundreds."""
    if left.dtype == torch.float32:
        return torch.bmm(left, right)
    return torch.bmm(left, right, out_dtype=torch.float32)
