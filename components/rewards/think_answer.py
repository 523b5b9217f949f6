"""Rewards for a think block and then an answer block: CLS-RL's (Li et al. 2025) and UI-R1's (Lu et al. 2025)."""

import json
import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from components.data.cells import UnfitRow, answer_of, structured
from components.rewards.answers.blocks import tagged
from components.rewards.coordinates import Box, ScaledCoordinates, numbers
from components.rewards.format import thinks_then_answers
from components.rewards.rows import Expected, RowReward
from components.types import Episode, Score, Task
from components.utils.thinking import whole_response

_ACTION = re.compile(r"""['"]action['"]\s*:\s*['"](\w+)['"]""")
_POINT = re.compile(r"\[\s*(-?\d{1,9}(?:\.\d*)?)\s*,\s*(-?\d{1,9}(?:\.\d*)?)\s*\]")


class ThinkThenAnswer(RowReward[Expected]):
    """The base class of rewards that add 1 for the format to what the one answer block earns."""

    @abstractmethod
    def grade_answer(self, answer: str, expected: Expected) -> Score: ...

    def grade(self, response: str, expected: Expected) -> Score:
        answers = {answer.strip() for answer in tagged(response, "answer")}
        return self.grade_answer(answers.pop(), expected) if len(answers) == 1 else Score(0.0, False)

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        scores = []
        for episode, graded in zip(episodes, super().score(episodes), strict=True):
            form = float(thinks_then_answers(whole_response(episode)))
            reward = None if graded.reward is None else graded.reward + form
            scores.append(
                replace(graded, reward=reward, parts={**graded.parts, "format": form}, success=graded.correct)
            )
        return scores


class ClassLabel(ThinkThenAnswer[str]):
    """R = 1 for a think block followed by an answer block, plus 1 if the answer is the label, ignoring case."""

    name = "cls_rl"
    advice = "Give each row its class as the answer."

    def expected(self, task: Task) -> str:
        return answer_of(task).strip().casefold()

    def reference(self, task: Task) -> str:
        return f"<think>I look.</think><answer>{task.answer}</answer>"

    def grade_answer(self, answer: str, expected: str) -> Score:
        is_right = answer.casefold() == expected
        return Score(float(is_right), is_right, final_answer=answer.casefold())


@dataclass(frozen=True)
class GuiTarget:
    action: str
    box: Box | None
    """For a click, in the response's coordinates."""


@dataclass(frozen=True)
class GuiAction(ScaledCoordinates, ThinkThenAnswer[GuiTarget]):
    """R = 1 for a think block followed by an answer block, plus 1 for the right action type, plus 1 more for it unless
    it is a click whose point lies outside the true box. The box's edges count as inside.
    """

    name = "gui_action"
    advice = 'Give each row an answer such as {"action": "click", "box": [x1, y1, x2, y2]}, or {"action": "scroll"}.'

    def expected(self, task: Task) -> GuiTarget:
        given = structured(answer_of(task), "the answer")
        if not (isinstance(given, dict) and isinstance(action := given.get("action"), str)):
            raise UnfitRow("the answer names no action")
        if action != "click":
            return GuiTarget(action, None)
        if not (box := numbers(given.get("box", given.get("bbox")), 4)) or box[0] > box[2] or box[1] > box[3]:
            raise UnfitRow("the click has no box")
        return GuiTarget(
            action, tuple(each / unit for each, unit in zip(box, self.pixels_per_unit(task) * 2, strict=True))
        )

    def reference(self, task: Task) -> str:
        box = (target := self.expected(task)).box
        point = {"coordinate": [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2]} if box else {}
        return f"<think>I look.</think><answer>{json.dumps({'action': target.action} | point)}</answer>"

    def grade_answer(self, answer: str, expected: GuiTarget) -> Score:
        is_right = has_type = set(_ACTION.findall(answer)) == {expected.action}
        if has_type and (box := expected.box):
            points = [(float(x), float(y)) for x, y in set(_POINT.findall(answer))]
            is_right = len(points) == 1 and box[0] <= points[0][0] <= box[2] and box[1] <= points[0][1] <= box[3]
        return Score(float(has_type + is_right), is_right, {"action": float(has_type)})
