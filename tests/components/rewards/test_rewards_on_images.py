import json
from types import SimpleNamespace

import pytest

from components.data.generated.scenes import Drawings, Objects, Screens, ShapeClasses
from components.errors import DataError
from components.models.run_context import Progress
from components.rewards.detection import Detection, generalised_iou
from components.rewards.svg_render import SvgRender
from components.rewards.think_answer import ClassLabel, GuiAction
from tests.plans import score, task
from tests.sandbox import needs_sandbox

THINK = "<think>So.</think>"


@pytest.mark.parametrize(
    ("response", "reward"),
    [
        (f"{THINK}<answer> Cat </answer>", 2),
        ("<answer>cat</answer>", 1),
        (f"{THINK}<answer>cat or dog</answer>", 1),
        ("<answer>cat</answer><answer>dog</answer>", 0),
        ("<think><answer>cat</answer></think>", 0),
    ],
)
def test_a_class(response, reward):
    assert score(ClassLabel(), response, task(answer="cat")).reward == reward


@pytest.mark.parametrize(
    ("answer", "reward"),
    [
        ("[{'action': 'click', 'coordinate': [10, 40]}]", 3),
        ('{"action": "click", "coordinate": [9.9, 40]}', 2),
        ('{"action": "click", "coordinate": [[15, 30], [90, 90]]}', 2),
        ('{"action": "scroll", "coordinate": [15, 30]}', 1),
    ],
)
def test_a_click(answer, reward):
    of = task(answer='{"action": "click", "box": [10, 20, 30, 40]}')
    assert score(GuiAction(), f"{THINK}<answer>{answer}</answer>", of).reward == reward


def test_a_point_is_scaled_to_the_image_and_a_click_needs_its_box():
    of = next(each for each in Screens(problems=12, size=200).load().train if each.category == "click")
    left, top, *_ = json.loads(of.answer)["box"]
    response = f'{THINK}<answer>{{"action": "click", "coordinate": [{5 * left + 5}, {5 * top + 5}]}}</answer>'
    assert [score(reward, response, of).reward for reward in (GuiAction(scale=1000), GuiAction())] == [3, 2]
    with pytest.raises(DataError, match="the click has no box"):
        GuiAction().check([task(answer='{"action": "click"}')])


def boxes(*found):
    return json.dumps([{"bbox_2d": box, "label": "cat"} for box in found])


def test_detection():
    assert generalised_iou((0, 0, 1, 1), (2, 0, 3, 1)) == pytest.approx(-1 / 3)
    of = task(answer=boxes([0, 0, 10, 10], [20, 0, 30, 10], [50, 0, 60, 10]))
    # GIoUs of 0.8 and 0.6, in another order than the answer's.
    response = f"```json\n{boxes([20, 0, 26, 10], [0, 0, 8, 10])}\n```"
    reward = Detection()
    assert score(reward, response, of).reward == pytest.approx(1 + (1 + 0.6) / 2 + 2 / 3)
    assert score(Detection(progressive=False), response, of).reward == pytest.approx(1 + 0.7 + 2 / 3)
    reward.measure([], SimpleNamespace(progress=Progress(step=1500)))
    assert score(reward, response, of).reward == pytest.approx(1 + 0.8 / 2 + 0)
    assert [score(reward, text, of).reward for text in ("[]", "none", boxes([0, 0, 0, float("nan")]), "[" * 10**5)] == [
        0
    ] * 4
    assert [score(reward, text, task(answer="[]")).reward for text in ("[]", response)] == [3, 0]


@pytest.mark.parametrize(
    ("data", "reward"), [(ShapeClasses, ClassLabel()), (Screens, GuiAction()), (Objects, Detection())]
)
def test_the_generated_solutions_are_right(data, reward):
    assert all(score(reward, each.solution, each).correct for each in data(problems=20).load().train)


@needs_sandbox
def test_an_svg_earns_by_its_likeness_and_cannot_show_a_file():
    of, other = Drawings(problems=12).load().train[:2]
    opening = of.answer[: of.answer.index(">") + 1]
    half = of.answer[: of.answer.rindex("<", 0, -len("</svg>"))] + "</svg>"
    whole, part, *nothing = (
        score(SvgRender(), text, of).reward
        for text in (
            of.answer,
            half,
            other.answer,
            f"{opening}</svg>",
            "<svg><</svg>",
            "no",
            f'{opening}<image href="a.png"/></svg>',
        )
    )
    assert whole > 0.9 > part > 0.1 and nothing == [0] * 5
