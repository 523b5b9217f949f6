import json

import pytest

from components.data.nesting import MOST_NESTING
from components.errors import ConfigError
from components.rewards.answers.tool_calls import LONGEST_CALL, ToolCall
from components.tools.formats import READERS, Unreadable, hermes, llama
from components.tools.signatures import TypedFunction
from components.tools.tags import Tags


def add(a: int, note: str | None = None): ...
def span(start: int, end: int): ...


SIGNATURES = {function.__name__: TypedFunction(function).signature(function.__name__) for function in (add, span)}
FIRST, SECOND = '{"name": "add", "arguments": {"a": 1, "note": "7"}}', '{"name": "add", "arguments": {"a": 2}}'
XML = "<tool_call>\n<function=add>\n<parameter=a>\n{}\n</parameter>\n{}</function>\n</tool_call>"


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("hermes", f"Let me see.\n<tool_call>\n{FIRST}\n</tool_call>\n<tool_call>{SECOND}</tool_call>"),
        ("llama", f"{FIRST}; {SECOND}".replace("arguments", "parameters")),
        ("llama", f"<|python_tag|>{FIRST}\n{SECOND}"),
        ("mistral", f"[TOOL_CALLS] [{FIRST}, {SECOND}]"),
        ("mistral", '[TOOL_CALLS]add[ARGS]{"a": 1, "note": "7"}[TOOL_CALLS]add[CALL_ID]abcdef123[ARGS]{"a": 2}'),
        ("qwen_xml", XML.format(1, "<parameter=note>\n7\n</parameter>\n") + XML.format(2, "")),
    ],
)
def test_each_format_gives_its_calls_in_order(name, reply):
    assert READERS[name](reply, SIGNATURES) == [ToolCall("add", {"a": 1, "note": "7"}), ToolCall("add", {"a": 2})]


def test_an_answer_in_json_is_no_call():
    assert llama('{"name": "Ada", "age": 36}', SIGNATURES) == []


def test_a_broken_call_leaves_its_neighbours_whole():
    reply = f"<tool_call>{{add}}</tool_call><tool_call>{SECOND}</tool_call><tool_call>{FIRST}"
    broken, whole, unclosed = hermes(reply, SIGNATURES)
    assert (broken.is_complete, whole, unclosed.is_complete) == (True, ToolCall("add", {"a": 2}), False)


def with_argument(text):
    (attempt,) = hermes(f'<tool_call>{{"name": "add", "arguments": {{"a": {text}}}}}</tool_call>', SIGNATURES)
    return attempt


def test_the_limits_on_size_and_nesting():
    assert isinstance(with_argument("[" * (MOST_NESTING - 1) + "]" * (MOST_NESTING - 1)), ToolCall)
    for depth in (MOST_NESTING, 40_000):
        assert with_argument("[" * depth + "]" * depth) == Unreadable("it is nested more than 64 levels deep")
    assert "more than 100000 characters" in with_argument(json.dumps("x" * LONGEST_CALL)).reason
    assert with_argument(r'"\ud800"') == Unreadable("it holds half a character")
    assert isinstance(with_argument("NaN"), Unreadable)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("I use <add> tags: <add> 3 </add>.", [ToolCall("add", {"a": 3})]),
        ('[{"start": 1, "end": 2}|', [ToolCall("span", {"start": 1, "end": 2})]),
        ("[1|", [Unreadable("its arguments have to be a JSON object")]),
        ("3</add>", [Unreadable("<add> is missing", is_complete=False)]),
        ("<add>3", []),
    ],
)
def test_tags_hold_the_main_argument_or_json(reply, expected):
    assert Tags(SIGNATURES, {"span": ("[", "|")})(reply, SIGNATURES) == expected


@pytest.mark.parametrize(
    ("chosen", "words"),
    [
        ({"ad": ("[", "]")}, "Did you mean add"),
        ({"add": ("```python", "```")}, "would end a reply at the opening tag"),
        ({"add": ("<span>", "]")}, "same opening tag"),
    ],
)
def test_tags_that_cannot_work_are_refused(chosen, words):
    with pytest.raises(ConfigError, match=words):
        Tags(SIGNATURES, chosen)
