"""The mask that the GPU kernel gets. The kernel itself is tested in test_gpu.py."""

import random

import pytest
import torch
from torch.nn.attention.flex_attention import create_mask

from components.models import flex
from components.models.prefix_tree import PrefixTree, why_not_flex


@pytest.mark.parametrize("window", [None, 1, 100])
@pytest.mark.parametrize("seed", range(3))
def test_a_token_sees_its_ancestors_and_no_block_that_it_needs_is_skipped(seed, window):
    rng = random.Random(seed)
    prompts = [[rng.randrange(99) for _ in range(rng.randint(1, 300))] for _ in range(3)]
    sequences = [
        prompt + [rng.randrange(3) for _ in range(rng.randint(1, 150))] for prompt in prompts for _ in range(3)
    ]
    tree = PrefixTree(sequences, torch.device("cpu"), flex=True)
    size = len(tree.tokens)
    expected = torch.zeros(size, size, dtype=torch.bool)
    for path in tree.paths:
        for depth, node in enumerate(path):
            expected[node, path[max(0, depth + 1 - (window or size)) : depth + 1]] = True

    mask = flex.block_mask(tree.positions, torch.from_numpy(tree._last_descendant), window)
    computed = mask.to_dense()[0, 0].bool()
    by_token = computed.repeat_interleave(flex.BLOCK, 0).repeat_interleave(flex.BLOCK, 1)[:size, :size]
    assert torch.equal(create_mask(mask.mask_mod, 1, 1, size, size, "cpu")[0, 0] & by_token, expected)
    assert computed.sum() < torch.ones_like(computed).tril().sum()


def test_where_the_kernel_cannot_run_the_check_gives_a_reason_and_does_not_raise():
    """FlexAttention has no backward pass on a CPU."""
    assert why_not_flex(torch.device("cpu"), torch.float32, heads=2, key_heads=1, width=16)
