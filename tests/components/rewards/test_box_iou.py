import pytest

from components.errors import DataError
from components.rewards.box_iou import BoxIou
from components.types import Episode, Task
from tests.pictures import picture

TASK = Task("", "Where?", "[10, 10, 30, 20]", images=(picture(0, (100, 50)),))


def score(response, **settings):
    return BoxIou(**settings).score([Episode(TASK, response=response)])[0]


@pytest.mark.parametrize(
    ("response", "iou"),
    [
        ('{"bbox_2d": [10, 10, 30, 20]}', 1.0),
        ("(20,15,40.0,25)", 1 / 7),  # They share 10 * 5 of 200 + 200 - 50.
        ("[10, 10, 20, 20]", 0.5),
        ("[0, 0, 100, 50]", 0.04),  # 200 of 5000.
        ("[40, 30, 50, 40]", 0.0),  # Apart on both axes, where two negative sides would make an area.
        ("[30, 20, 10, 10]", 0.0),
        ("[10, 10, 30, 20, 5]", 0.0),
        ("[10, 10, 30, 20] or [0, 0, 5, 5]", 0.0),
        ("Not [0, 0, 5, 5]. <answer>[10, 10, 30, 20]</answer>", 1.0),
        ("<think>[10, 10, 30, 20]</think>", 0.0),
    ],
)
def test_worked_by_hand(response, iou):
    assert (score(response).reward, score(response).correct) == (pytest.approx(iou), iou >= 0.5)


@pytest.mark.parametrize(
    ("settings", "response"),
    [
        ({"scale": 1000}, "[100, 200, 300, 400]"),
        ({"max_pixels": 10**6}, "[11.2, 11.2, 33.6, 22.4]"),  # 100 x 50 is rounded to 112 x 56.
    ],
)
def test_other_coordinates_are_turned_into_pixels(settings, response):
    assert score(response, **settings).reward == pytest.approx(1)
    assert BoxIou(**settings).reference(TASK) == response


def test_an_answer_that_is_no_box_is_refused_when_the_data_loads():
    with pytest.raises(DataError, match="line 3"):
        BoxIou().check([Task("", "Where?", "[10, 10, 5, 20]", origin="line 3")])
