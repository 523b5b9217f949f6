"""An exception in a reward would leave its whole batch unscored, so no response may cause one."""

import json
import math
from contextlib import closing

import pytest

from components.errors import DataError
from components.judges import endpoint
from components.judges.base import Judge
from components.judges.question import YES_NO, Question
from components.rewards import sql
from components.rewards.answers.formulas import MOST_BRACKETS, is_formula
from components.rewards.box_iou import BoxIou
from components.rewards.brier import Brier
from components.rewards.exact import ExactReward
from components.rewards.format import FormatReward
from components.rewards.instructions import Instructions
from components.rewards.json_schema import JsonSchema
from components.rewards.math import MathReward
from components.rewards.multiple_choice import MultipleChoice
from components.rewards.numeric_closeness import NumericCloseness
from components.rewards.patch_similarity import PatchSimilarity
from components.rewards.qa import QuestionAnswering
from components.rewards.rows import LONGEST_RESPONSE
from components.rewards.tool_call_match import ToolCallMatch
from components.rewards.verdicts import CritiqueVerdict, PreferenceVerdict
from components.types import Episode, StopReason
from tests.fuzzing import flood, fuzz, fuzz_text, json_values, nested, no_hang, quick_and_long, words
from tests.plans import task

MATHS = [
    *words("0 1 42 ,000 . .5 e9 e999 / - + = ^ _ % ° $ * ** ( ) [ ] { } , ; : ! ? < x pi ½ ² √ − ٣ \\ \\frac \\sqrt"),
    *words(
        "\\boxed{ \\boxed \\text{ \\approx \\times \\left( #### <answer> </answer> <think> </think> << >> A: Answer:"
    ),
    *("The answer is ", " or ", " and ", " not ", " is ", " maybe ", "Wait, ", " because ", " cm", " million", "one"),
    *(" ", "\n", ". ", "\t", "\x0b", "\u0301", "\u0316"),
]
CALL = '{"name": "add", "arguments": {"a": 1}}'
SEARCH, MIDDLE, REPLACE = "### a.py\n<<<<<<< SEARCH\n", "\n=======\n", "\n>>>>>>> REPLACE\n"
STRUCTURE = [
    *words("``` ```json ```sql <tool_call> </tool_call> <response> <answer> </answer> <confidence> </confidence>"),
    *words('{ } [ ] [] ( ) " , : . - % 1 1e999 NaN null "n": x B [[A]] True falſe \\conclusion{ [0,0,1,1]'),
    *(CALL, SEARCH, MIDDLE, REPLACE, "The answer is ", " ", "\n"),
]
PATCH = PatchSimilarity(), task(answer=f"{SEARCH}x{MIDDLE}y{REPLACE}", files={"a.py": "x"})
SCHEMA = JsonSchema(), task(answer=None, schema={"items": {"$ref": "#"}, "properties": {"n": {"multipleOf": 0.5}}})
CALLS = ToolCallMatch(), task(answer=CALL)
BRIER = Brier(ExactReward()), task()
CRITIQUE = CritiqueVerdict(), task(answer="true")
STRUCTURED = [
    *(PATCH, SCHEMA, CALLS, BRIER, CRITIQUE),
    (PreferenceVerdict(), task(answer="A")),
    (MultipleChoice(), task(answer="B", choices=["x", "y"])),
    (QuestionAnswering(), task(answer="x")),
    (BoxIou(), task(answer="[0, 0, 2, 2]")),
    (Instructions(), task(instructions={"json": True, "bullets": 1, "paragraphs": 1, "sentences": 1, "includes": "x"})),
    *((FormatReward(preset), task()) for preset in ("boxed", "hashes", "think_answer")),
]


def earned(reward, of, response, stop_reason=None):
    (found,) = reward.score([Episode(of, response=response, stop_reason=stop_reason)])
    assert math.isfinite(found.reward)
    return found.reward


@quick_and_long
def test_any_final_answer_is_scored(scale):
    def check(response):
        earned(maths, task(answer="42"), response, StopReason.LENGTH if len(response) % 2 else None)
        earned(maths, task(answer="New York"), response)
        earned(ExactReward(), task(), response)
        earned(NumericCloseness(), task(), response)

    with closing(MathReward(timeout=1)) as maths:
        fuzz_text(check, MATHS, 20 * scale)


@pytest.mark.slow
def test_any_formula_is_compared():
    with closing(MathReward(timeout=1)) as maths:
        fuzz_text(lambda text: earned(maths, task(answer="x + 1"), rf"\boxed{{{text}}}"), MATHS[:36], 1000)


@quick_and_long
def test_any_reference_is_read_or_refused(scale):
    def check(answer):
        try:
            MathReward().check([task(answer=answer)])
        except DataError as error:
            assert "row t: " in str(error)

    fuzz_text(check, MATHS, 20 * scale)


@quick_and_long
def test_any_structured_answer_is_scored(scale):
    fuzz_text(lambda response: [earned(*each, response) for each in STRUCTURED], STRUCTURE, 20 * scale)


@pytest.mark.parametrize(
    ("case", "response", "reward"),
    [
        (SCHEMA, flood("```", " ", "x"), 0),
        (SCHEMA, nested(64), 1),
        (SCHEMA, nested(65), 0),
        (BRIER, flood("<answer>1</answer><confidence>1", " ", "x</confidence>"), 0),
        (CALLS, flood(f"<tool_call>{CALL}", "[]", "</tool_call>"), 1 - 3),
        (CRITIQUE, "falſe", 0),
        (PATCH, f"{SEARCH}x{MIDDLE}x\nx{REPLACE}" * 17, -1),  # Each doubles the file.
        (PATCH, f"{SEARCH}x{MIDDLE}y{REPLACE}{SEARCH}y{MIDDLE}x{REPLACE}" * 500 + PATCH[1].answer, -1),
        (PATCH, flood(SEARCH + REPLACE, MIDDLE), -1),
        ((NumericCloseness(), task(answer="7")), "3 + 4 = 7", 1),
        ((ExactReward(), task()), flood("", "\u0301\u0316"), 0),
        ((MathReward(), task()), " " * (LONGEST_RESPONSE - 1) + "1", 1),
        ((MathReward(), task()), " " * LONGEST_RESPONSE + "1", 0),
    ],
    ids=lambda value: value[:16] if isinstance(value, str) else "",
)
def test_responses_at_the_edges(case, response, reward):
    with no_hang():
        assert earned(*case, response) == reward


def test_brackets_are_limited_in_a_formula_and_cost_little_in_a_query():
    assert [is_formula("(" * depth + "x" + ")" * depth) for depth in (MOST_BRACKETS, MOST_BRACKETS + 1)] == [
        True,
        False,
    ]
    with no_hang():
        assert set(sql._words(flood("", "[") * 5)) == {""}


QUESTION = Question("?", {}, YES_NO)
REPLY = [
    QUESTION.key,
    *words('" : { } [ , . yes No CHOICE <think> </think> {"choices": {"usage": Infinity'),
    " ",
    "\n",
]


@quick_and_long
def test_any_reply_of_a_judge_is_a_choice_or_none(scale):
    def check(body):
        reply = endpoint.Endpoint(Judge("m", "http://127.0.0.1/v1")).read_body(body)
        assert {QUESTION.read(reply.text), QUESTION.read(body)} <= {"yes", "no", None}
        assert 0 <= reply.tokens < 2**31

    def check_fields(value):
        for choices in (value, [value], [{"message": value}], [{"message": {"content": value}}]):
            check(json.dumps({"choices": choices, "usage": {"total_tokens": value}}))

    fuzz_text(check, REPLY, 20 * scale)
    fuzz(check_fields, json_values(["message", "content", f"{QUESTION.key}: yes"]), 20 * scale)
