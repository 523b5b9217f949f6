"""The mask that the GPU kernel gets, and what happens when that kernel fails. `selftest` checks the kernel itself."""

import random

import pytest
import torch
from torch.nn.attention.flex_attention import create_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention

from components.models.attention_layout import AttentionOptions
from components.models.fast import flex
from components.models.fast.prefix_tree import PrefixTree
from components.models.policy import Policy
from components.models.spec import ModelSpec
from components.utils.fast_path import FastPath
from tests.episodes import random_groups
from tests.small_models import assert_same_gradients


@pytest.mark.parametrize("window", [None, 1, 100])
@pytest.mark.parametrize("seed", range(3))
def test_a_token_sees_its_ancestors_and_no_block_that_it_needs_is_skipped(seed, window):
    rng = random.Random(seed)
    prompts = [[rng.randrange(99) for _ in range(rng.randint(1, 300))] for _ in range(3)]
    sequences = [
        prompt + [rng.randrange(3) for _ in range(rng.randint(1, 150))] for prompt in prompts for _ in range(3)
    ]
    tree = PrefixTree(sequences, torch.device("cpu"))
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


@pytest.mark.parametrize(
    ("window", "expected"),
    [(None, [[], [0], [0, 1], [0, 1], [0, 1], []]), (256, [[], [0], [1], [], [], []]), (255, [[]] * 6)],
)
def test_only_a_block_that_is_seen_whole_goes_unmasked(window, expected):
    """A prompt of two blocks, a response of one and a half, and one of two. The last block is half padding."""
    tree = PrefixTree([[0] * 256 + [1] * 192, [0] * 256 + [2] * 256], torch.device("cpu"))
    mask = flex.block_mask(tree.positions, torch.from_numpy(tree._last_descendant), window)
    rows = zip(mask.full_kv_num_blocks[0, 0], mask.full_kv_indices[0, 0], strict=True)
    assert [columns[:count].tolist() for count, columns in rows] == expected


class _FailsBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, values):
        return values.clone()

    @staticmethod
    def backward(ctx, grad):
        raise RuntimeError("no backward kernel")


def dense_kernel(query, key, value, block_mask, kernel_options, **options):
    """What the kernel computes, from the same mask."""
    mask = create_mask(block_mask.mask_mod, 1, 1, query.shape[2], key.shape[2], "cpu")
    return scaled_dot_product_attention(query, key, value, mask, **options)


@pytest.mark.parametrize("recomputes", [False, True])
@pytest.mark.parametrize("fails", ["never", "forward", "backward", "in a later layer"])
def test_a_kernel_that_fails_at_a_later_shape_is_left_with_a_warning_and_the_gradient_stays(
    saved_model, monkeypatch, fails, recomputes
):
    lengths, warnings = [], []

    def kernel(query, *arguments, **options):
        lengths.append(length := query.shape[2])
        is_due = length > 600
        if is_due and (fails == "forward" or (fails == "in a later layer" and lengths.count(length) == 3)):
            raise RuntimeError("no forward kernel")
        output = dense_kernel(query, *arguments, **options)
        return _FailsBackward.apply(output) if is_due and fails == "backward" else output

    monkeypatch.setattr(flex, "_kernel", lambda: kernel)
    spec = ModelSpec(str(saved_model("qwen2")), gradient_checkpointing=recomputes)
    fast, plain = (Policy.load(spec, torch.float32, 0, savings=FastPath(on)) for on in (True, False))
    fast.use_flex(warnings.append)
    assert warnings == []
    for seed, prompt_length in enumerate((10, 900, 10)):
        groups = random_groups([[0] * 4] * 3, seed, prompt_length)
        for policy in (fast, plain):
            policy([each for group in groups for each in group.episodes]).sum().backward()
    assert_same_gradients(*({name: weight.grad for name, weight in each.trainable().items()} for each in (fast, plain)))
    assert max(lengths) > 600 and (lengths[-1] < 600) == (fails == "never")
    assert len(warnings) == (fails != "never") and all("ward kernel" in warning for warning in warnings)


def test_a_kernel_that_is_wrong_is_left_at_the_start(saved_model, monkeypatch):
    monkeypatch.setattr(
        flex, "_kernel", lambda: lambda *arguments, **options: 1.1 * dense_kernel(*arguments, **options)
    )
    policy, warnings = Policy.load(ModelSpec(str(saved_model("qwen2"))), torch.float32, 0), []
    policy.use_flex(warnings.append)
    assert len(warnings) == 1 and "disagrees" in warnings[0]


@torch.no_grad()
@pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")
@pytest.mark.parametrize(("softcap", "sinks"), [(0.5, None), (None, torch.tensor([2.0, -1.0]))])
def test_a_soft_cap_and_sinks_reach_torchs_own_flex_attention(monkeypatch, softcap, sinks):
    monkeypatch.setattr(flex, "_kernel", lambda: flex_attention)
    sequences = [[*range(30), *range(100 * row, 100 * row + 9)] for row in (1, 2)]
    query, key, value = (torch.randn(1, heads, 48, 16) for heads in (2, 1, 1))
    found, expected, without = (
        PrefixTree(sequences, torch.device("cpu"), kernel=kernel).attend(0, query, key, value, options)
        for kernel, options in [
            (flex.Flex(pytest.fail), AttentionOptions(0.25, None, softcap, sinks)),
            (None, AttentionOptions(0.25, None, softcap, sinks)),
            (None, AttentionOptions(0.25)),
        ]
    )
    torch.testing.assert_close(found, expected)
    assert (found - without).abs().max() > 0.1


def test_where_the_real_kernel_cannot_run_it_warns_and_does_not_raise():
    """FlexAttention has no backward pass on a CPU."""
    warnings = []
    flex.Flex(warnings.append).check(torch.device("cpu"), torch.float32, heads=2, key_heads=1, width=16)
    assert len(warnings) == 1 and "block by block" in warnings[0]
