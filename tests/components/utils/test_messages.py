import numpy as np
import pytest
import torch

from components.types import Score, StopReason, TokenArray
from components.utils.messages import by_name, decode, encode, from_message, to_message


def sent(value, classes=()):
    return from_message(to_message(value), by_name(classes).get)


def stored(value, classes=()):
    return decode(encode(value), classes)


@pytest.mark.parametrize("passed_on", [sent, stored])
def test_a_value_comes_back_with_its_types(passed_on):
    plain = {(1, "é"): [None, {2.5}, b"odd", b""], "score": Score(1.0, steps=((1, 0.5),)), "why": StopReason.STOP}
    assert repr(passed_on(plain, [Score, StopReason])) == repr(plain)
    tokens = [TokenArray.of_integers([-(2**40), 1]), TokenArray("d", [0.1]), TokenArray.of_floats()]
    assert [(each.typecode, each) for each in passed_on(tokens)] == [(each.typecode, each) for each in tokens]
    arrays = [np.array([True]), np.arange(6.0).reshape(2, 3).T, np.zeros((0, 2), np.int32), np.array(2), np.float32(3)]
    for found, expected in zip(passed_on(arrays), arrays, strict=True):
        assert type(found) is type(expected)
        np.testing.assert_array_equal(found, expected, strict=True)
    torch.testing.assert_close(passed_on(tensor := torch.ones(3, dtype=torch.bfloat16)), tensor)


@pytest.mark.parametrize("passed_on", [sent, stored])
def test_objects_that_would_need_a_pickle_are_refused(passed_on):
    for value in (object(), np.array([object()])):
        with pytest.raises(TypeError, match="cannot be sent"):
            passed_on(value)
    with pytest.raises(TypeError, match="does not know"):
        passed_on(Score(1.0))
