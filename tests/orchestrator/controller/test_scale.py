"""The controller on 8 simulated ranks. `benchmarks/controller.py` times the same at full size."""

import json

import numpy as np
import pytest

from benchmarks.controller import Case, measure
from benchmarks.simulated_ranks import RANKS, Cluster


@pytest.mark.parametrize("servers", [False, True])
def test_each_rank_is_sent_its_share_as_arrays_and_episodes_stay_small(tmp_path, servers):
    case = Case(["rollout=async"] if servers else [], servers, prompts=8, samples=16, tokens=1024, steps=1)
    cluster, headers = Cluster(case.tokens), []

    def read_without_baton(message):
        """All of a message is JSON, followed by the arrays of numbers that it lists. That leaves none for a pickle."""
        length = int.from_bytes(message[:8].tobytes(), "little")
        headers.append(header := json.loads(message[8 : 8 + length].tobytes()))
        sizes = [length, *(np.empty(shape, dtype).nbytes for dtype, shape in header[1])]
        assert len(message) == 8 + sum(size + -size % 8 for size in sizes)
        assert all(np.dtype(dtype).kind in "if" for dtype, _ in header[1])

    cluster.inspect = read_without_baton
    (step,) = measure(case, cluster, tmp_path)

    assert len(headers) >= step.messages > 0
    share = sum(step.trained_tokens) / RANKS
    assert step.trained_tokens == pytest.approx([share] * RANKS, rel=0.1)
    # A token, its temperature, its log-probability and its advantage take 16 bytes. Prompts and JSON come on top.
    assert all(16 * 0.9 * share < received < 24 * share for received in step.received_bytes[1:])
    assert step.episode_bytes < 20 * step.tokens
