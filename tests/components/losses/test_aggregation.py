import pytest

from components.losses.aggregation import SeqMeanTokenMean, SeqMeanTokenSum, TokenMean, TokenSumConst


@pytest.mark.parametrize(
    ("aggregation", "expected"),
    [
        (TokenMean(), 10 / 4),
        (SeqMeanTokenMean(), (4 + 6 / 3) / 2),
        (SeqMeanTokenSum(), (4 + 6) / 2),
        (TokenSumConst(), 10 / (2 * 8)),
    ],
)
def test_responses_of_one_and_three_tokens(aggregation, expected):
    short, long = aggregation.weights([1, 3], max_length=8)
    assert short * 4 + long * (1 + 2 + 3) == pytest.approx(expected)
