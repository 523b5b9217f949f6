import math

import pytest
import torch

from components.engines.base import Decoding
from components.engines.native.sampling import draw_from, shaped
from components.errors import RunError

LIKELY = {3: 0.5, 255: 0.25, 256: 0.15, 600: 0.1}
"""Spread over a vocabulary of 601, on both sides of a span's edge and in its last place."""


def draw(logits, uniforms, decodings):
    return draw_from(shaped(logits, decodings), uniforms, None, None)


def logits(rows):
    made = torch.full((rows, 601), -torch.inf)
    made[:, list(LIKELY)] = torch.tensor(list(LIKELY.values())).log() + 7
    return made


@pytest.mark.parametrize(
    ("decoding", "expected"),
    [
        (Decoding(1), LIKELY),
        # the squares 0.25, 0.0625, 0.0225 and 0.01, over their sum
        (Decoding(1, temperature=0.5), {3: 0.25 / 0.345, 255: 0.0625 / 0.345, 256: 0.0225 / 0.345, 600: 0.01 / 0.345}),
        (Decoding(1, top_k=2), {3: 2 / 3, 255: 1 / 3}),
        (Decoding(1, top_p=0.8), {3: 0.5 / 0.9, 255: 0.25 / 0.9, 256: 0.15 / 0.9}),
        (Decoding(1, temperature=0), {3: 1.0}),
    ],
)
def test_even_uniforms_give_the_distribution_and_its_logprobs(decoding, expected):
    tokens, logprobs = draw(logits(1000), (torch.arange(1000).double() + 0.5) / 1000, [decoding] * 1000)
    assert {token: tokens.tolist().count(token) / 1000 for token in set(tokens.tolist())} == pytest.approx(
        expected, abs=1e-3
    )
    assert logprobs.tolist() == pytest.approx([math.log(expected[token]) for token in tokens.tolist()], abs=1e-5)


def test_the_ends_of_the_unit_interval_never_give_an_impossible_token():
    uniforms = torch.tensor([0.0, 1 - 2**-53], dtype=torch.float64)
    assert draw(logits(2), uniforms, [Decoding(1)] * 2)[0].tolist() == [3, 600]


def test_each_row_has_its_own_decoding():
    uniforms = torch.tensor([0.99, 0.99, 0.99], dtype=torch.float64)
    assert draw(logits(3), uniforms, [Decoding(1), Decoding(1, 0), Decoding(1, top_k=2)])[0].tolist() == [600, 3, 255]


def test_nan_logits_are_reported():
    with pytest.raises(RunError, match="diverged"):
        draw(torch.full((1, 4), torch.nan), torch.tensor([0.5]), [Decoding(1)])
