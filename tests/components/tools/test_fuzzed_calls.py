import json
from decimal import Decimal

from hypothesis import strategies as st

from components.data.nesting import is_too_deep
from components.tools.base import ToolError
from components.tools.calculator import calculator
from components.tools.formats import READERS, Unreadable
from components.tools.tags import Tags
from components.tools.toolbox import Toolbox
from tests.fuzzing import fuzz, fuzz_text, json_values, quick_and_long, words

CALLS = [
    *words("<tool_call> </tool_call> <function=span> </function> <parameter=start> </parameter> <span> </span>"),
    *words('[TOOL_CALLS] [ARGS] [CALL_ID] <|python_tag|> <calculator> </calculator> span { } [ ] " : , ; 1 NaN'),
    *('{"name": "span", "arguments": ', '{"name": "span", "parameters": {"start": 1}}', r'"\ud800"', " ", "\n"),
]
ARITHMETIC = words("0 1 9 999 .5 e e308 j _ + - * / // % ^ ( ) , = × pi sqrt( log( round( factorial( comb( max( gcd(")


def span(start: int, end: list[float] | None = None):
    return start


def toolbox():
    made = Toolbox({"span": span, "calculator": calculator})
    made.start()
    return made


def run_all(tools, reply):
    for read in (*READERS.values(), Tags(tools.signatures, {})):
        for attempt in read(reply, tools.signatures)[:8]:
            assert isinstance(attempt, Unreadable) or not is_too_deep(attempt.arguments)
            result = tools.run(attempt)
            assert result.failed == result.text.startswith("Error: ")


@quick_and_long
def test_any_reply_gives_calls_or_errors_for_the_policy(scale):
    def check_arguments(value):
        call = json.dumps({"name": "span", "arguments": value})
        for reply in (f"<tool_call>{call}</tool_call>", call, f"[TOOL_CALLS]span[ARGS]{json.dumps(value)}"):
            run_all(tools, reply)

    tools = toolbox()
    fuzz_text(lambda reply: run_all(tools, reply), CALLS, 20 * scale)
    fuzz(check_arguments, json_values(["start", "end", '{"start": 1}']), 20 * scale)


@quick_and_long
def test_any_expression_gives_a_number_or_a_reason(scale):
    def check(expression):
        try:
            assert not Decimal(calculator(expression)).is_nan()
        except ToolError as error:
            assert str(error).endswith(".")

    def joined(inner):
        return st.builds("({}){}({})".format, inner, st.sampled_from(words("+ - * / // % ^")), inner) | st.builds(
            "{}{})".format, st.sampled_from(ARITHMETIC[-7:]), st.lists(inner, max_size=2).map(",".join)
        )

    fuzz_text(check, ARITHMETIC, 20 * scale)
    numbers = st.sampled_from(words("0 -1 2 .5 999 5000 1e308 1e-320 10^999 pi"))
    fuzz(check, st.recursive(numbers, joined, max_leaves=8), 20 * scale)
