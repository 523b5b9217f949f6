"""Ordering micro-batches for ranks in lockstep, as under FSDP. A round takes as long as its costliest micro-batch."""

import bisect
import heapq
from collections.abc import Callable, Sequence

MicroBatch = list[int]
Cost = Callable[[Sequence[int]], float]


def in_rounds(
    candidates: Sequence[Sequence[MicroBatch]], ranks: int, cost: Cost, groups: Sequence[int] | None
) -> list[list[MicroBatch]]:
    """Each rank's micro-batches, from whichever of several divisions of the same samples takes the least time."""
    ordered = [_whole_rounds(batches, ranks, cost, groups) for batches in candidates]
    best = min(ordered, key=lambda batches: sum(map(cost, batches[ranks - 1 :: ranks])))
    return [best[rank::ranks] for rank in range(ranks)]


def _whole_rounds(
    batches: Sequence[MicroBatch], ranks: int, cost: Cost, groups: Sequence[int] | None
) -> list[MicroBatch]:
    """Halve the costliest micro-batches until each rank has one in every round, and sort them by rising cost.

    If too few can be halved, empty ones come first.
    """
    heap = [(-cost(batch), batch) for batch in batches]
    heapq.heapify(heap)
    indivisible: list[tuple[float, MicroBatch]] = []
    while heap and (len(heap) + len(indivisible)) % ranks:
        entry = heapq.heappop(heap)
        if halves := _halves(entry[1], cost, groups):
            for half in halves:
                heapq.heappush(heap, (-cost(half), half))
        else:
            indivisible.append(entry)
    rising = [batch for _, batch in sorted([*heap, *indivisible], reverse=True)]
    return [[] for _ in range(-len(rising) % ranks)] + rising


def _halves(batch: MicroBatch, cost: Cost, groups: Sequence[int] | None) -> list[MicroBatch]:
    """Two parts of about equal cost that split no group, or none if there are no such parts."""
    cuts = [cut for cut in range(1, len(batch)) if not groups or groups[batch[cut - 1]] != groups[batch[cut]]]
    if not cuts:
        return []
    after = bisect.bisect_left(cuts, True, key=lambda cut: cost(batch[:cut]) >= cost(batch[cut:]))
    cut = min(cuts[max(after - 1, 0) : after + 1], key=lambda cut: max(cost(batch[:cut]), cost(batch[cut:])))
    return [batch[:cut], batch[cut:]]
