"""Each C++ kernel against torch, at sizes that fill no vector, tile or panel evenly."""

import itertools
import math
import random
import shutil

import pytest
import torch
from torch.nn.functional import linear, rms_norm, silu

from components.kernels import layers, library, products
from components.kernels.packed_linear import PackedMatrix, can_pack
from components.models.attention_layout import AttentionOptions
from components.models.fast.cpu_attention import CpuAttention
from components.models.fast.prefix_tree import PrefixTree

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="the kernels need g++")
DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["float32", "bfloat16"])
OLDER = ["x86-64", "x86-64-v3"] if torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") else []
"""Their vectors have 4 and 8 lanes."""


@pytest.fixture(scope="module", params=["native", *OLDER])
def kernels(request):
    return library.build(tuple(flag.replace("native", request.param) for flag in library.FLAGS))


@pytest.fixture(autouse=True, params=[1, 3], ids=["1 thread", "3 threads"])
def threads(request):
    before = torch.get_num_threads()
    torch.manual_seed(0)
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


def assert_same(ours, theirs, inputs):
    """The results and the gradients. `theirs` computes in float64, so only our own rounding is left."""
    given, exact = (
        [each.detach().to(dtype or each.dtype).requires_grad_() for each in inputs] for dtype in (None, float)
    )
    found, expected = ours(*given), theirs(*exact)
    upstream = torch.randn_like(found)
    found_grads = torch.autograd.grad(found, given, upstream)
    expected_grads = torch.autograd.grad(expected, exact, upstream.double())
    limit = 1e-5 if found.dtype == torch.float32 else 6e-3
    for one, other in zip([found, *found_grads], [expected, *expected_grads], strict=True):
        assert one.shape == other.shape and (one - other).norm() <= limit * max(other.norm(), 1)


def test_a_norm_worked_by_hand(kernels):
    # The mean square of (1, 7) is 25, and the scales are 1 + (1, -0.5).
    states, weight = torch.tensor([[1.0, 7.0]]), torch.tensor([1.0, -0.5])
    assert layers.rms_norm(kernels, states, weight, 1, 0, torch.float32)[0].tolist() == pytest.approx([0.4, 0.7])


@DTYPES
@pytest.mark.parametrize(("tokens", "width"), [(1, 3), (37, 70), (500, 100)])
def test_norms_and_gates(kernels, dtype, tokens, width):
    assert_same(
        lambda states, weight: layers.rms_norm(kernels, states, weight, 0, 1e-5, dtype),
        lambda states, weight: rms_norm(states, [width], weight, 1e-5),
        [torch.randn(1, tokens, width), torch.randn(width)],
    )
    assert_same(
        lambda both: layers.gated(kernels, *both.chunk(2, dim=2)),
        lambda both: silu(both[..., :width]) * both[..., width:],
        [(40 * torch.randn(1, tokens, 2 * width)).to(dtype)],
    )


@DTYPES
@pytest.mark.parametrize(("width", "turned"), [(64, 64), (50, 38), (6, 2)])
def test_rotary_embeddings(kernels, dtype, width, turned):
    cosines, sines = torch.randn(2, 1, 9, turned)

    def plain(states):
        low, high, rest = states.split([turned // 2, turned // 2, width - turned], dim=3)
        return torch.cat([states[..., :turned] * cosines + torch.cat([-high, low], dim=3) * sines, rest], dim=3)

    states = torch.randn(1, 9, 3, width).to(dtype).transpose(1, 2)
    assert_same(lambda states: layers.rotate(kernels, states, cosines, sines), plain, [states])


@DTYPES
def test_softmaxes_take_masked_logits_and_pass_on_what_is_not_a_number(kernels, dtype):
    logits, temperatures = (30 * torch.randn(4, 1003)).to(dtype), torch.tensor([1, 0.5, 2, 1])
    logits[1, 200:700], logits[2, 1002], logits[3, 5] = -math.inf, math.nan, math.inf
    scaled = logits.float() / temperatures[:, None]
    totals = layers.log_totals(kernels, logits, temperatures, 256)
    torch.testing.assert_close(totals[:2], torch.stack([each.logsumexp(1) for each in scaled[:2].split(256, 1)], 1))
    assert not totals[2, 3].isfinite() and not totals[3, 0].isfinite()
    found = layers.scaled_softmax(kernels, logits, temperatures, totals.logsumexp(1), torch.full([4], 3), torch.float32)
    torch.testing.assert_close(found[:2], 3 * scaled[:2].softmax(1), rtol=1e-4, atol=1e-9)


@DTYPES
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 2, 1), (7, 30, 65), (140, 200, 130)])
def test_packed_weights(kernels, dtype, rows, inputs, outputs):
    states, weight, bias = (torch.randn(each).to(dtype) for each in [(1, rows, inputs), (outputs, inputs), [outputs]])
    assert can_pack(kernels, weight) == (dtype == torch.float32 or kernels.multiplies_bfloat16)
    if can_pack(kernels, weight):
        matrix = PackedMatrix(kernels, outputs, inputs, dtype)
        matrix.rows.copy_(weight)
        matrix.pack()
        expected = linear(states.double(), weight.double(), bias.double()).to(dtype)
        torch.testing.assert_close(matrix.multiply(states, bias), expected, atol=1e-4, rtol=2 * torch.finfo(dtype).eps)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 1, 1), (7, 5, 3), (50, 34, 70), (101, 130, 200), (0, 4, 4)])
def test_products_with_float32_weights_in_every_layout(kernels, rows, depth, columns):
    def layouts(height, width):
        """Whole numbers, whose products are exact. What lies around them would spoil a result that read it."""
        frame = torch.full([height + 2, width + 2], math.nan)
        frame[1:-1, :-2] = matrix = torch.randint(-1, 2, (height, width)).float()
        return [matrix, matrix.T.contiguous().T, frame[1:-1, :-2]]

    for left, right in itertools.product(layouts(rows, depth), layouts(depth, columns)):
        bias, total, expected = torch.randint(9, (columns,)).float(), torch.ones(rows, columns), left @ right
        rounded = torch.full([rows + 2, depth + 2], math.nan).bfloat16()[1:-1, :-2].copy_(left)
        for given in (left.bfloat16(), rounded):
            assert torch.equal(products.multiply(given, right, kernels, bias).float(), expected + bias)
            products.add_product(total, given, right, kernels)
        assert torch.equal(total, 1 + 2 * expected)


@DTYPES
@pytest.mark.parametrize(("heads", "key_heads", "width", "window"), [(9, 3, 64, None), (2, 2, 10, 7), (70, 1, 6, 3)])
def test_attention_over_a_tree(kernels, dtype, heads, key_heads, width, window):
    rng, options = random.Random(0), AttentionOptions(0.2, window)
    prompts = [rng.choices(range(9), k=length) for length in (1, 60)]
    sequences = [prompt + rng.choices(range(2), k=rng.randint(1, 30)) for prompt in prompts for _ in range(3)]
    ours, plain = (PrefixTree(sequences, torch.device("cpu"), kernel=each) for each in (CpuAttention(kernels), None))
    shapes = [(1, len(ours.tokens), count, width) for count in (heads, key_heads, key_heads)]
    states = [torch.randn(shape).to(dtype).transpose(1, 2) for shape in shapes]
    ours._mask = None  # The blockwise computation would need it.
    assert_same(lambda *each: ours.attend(0, *each, options), lambda *each: plain.attend(0, *each, options), states)
