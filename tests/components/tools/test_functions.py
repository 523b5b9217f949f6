import asyncio
import functools
import socket
import sys
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pytest
from annotated_types import Ge

from components.errors import ConfigError, RunError
from components.rewards.answers.tool_calls import ToolCall
from components.tools.base import Tool, ToolError, ToolOutage
from components.tools.toolbox import Result, Toolbox


@dataclass
class Point:
    x: int
    y: int


def weather(city: str, days: Annotated[int, Ge(1)] = 1, unit: Literal["C", "F"] = "C", key: str = "") -> dict:
    """The forecast
    for a city.

    Args:
        city: Its name,
            in English.
        days (int): How far ahead.

    Returns:
        The degrees.
    """
    return {"city": city, "days": days, "key": key}


def box_of(function):
    box = Toolbox({"f": function})
    box.start()
    return box


def run(function, **arguments):
    return box_of(function).run(ToolCall("f", arguments))


def test_the_schema_comes_from_signature_and_docstring_and_hides_what_the_config_fixed():
    fixed = functools.partial(weather, key="mine")
    assert box_of(fixed).signatures["f"].schema["function"] == {
        "name": "f",
        "description": "The forecast for a city.",
        "parameters": {
            "type": "object",
            "properties": {
                "city": {"type": "string", "description": "Its name, in English."},
                "days": {"type": "integer", "description": "How far ahead.", "default": 1, "minimum": 1},
                "unit": {"type": "string", "enum": ["C", "F"], "default": "C"},
            },
            "required": ["city"],
            "additionalProperties": False,
        },
    }
    assert run(fixed, city="Tromsø", days="2") == Result('{"city":"Tromsø","days":2,"key":"mine"}')
    assert "key: Extra inputs are not permitted" in run(fixed, city="Oslo", key="theirs").text


def test_arguments_arrive_as_their_types_under_any_name():
    async def move(json: Point, _by: int) -> np.ndarray:
        """Moves it.

        :param json: Where it is.
        """
        await asyncio.sleep(0)
        return np.array([json.x + _by, json.y])

    assert box_of(move).signatures["f"].parameters["properties"]["json"]["description"] == "Where it is."
    assert run(move, json={"x": 1, "y": 2}, _by=3) == Result("[4,2]")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [({}, "city: Field required"), ({"city": "Oslo", "days": 0}, "days: Input should be greater than or equal to 1")],
)
def test_wrong_arguments_are_named(arguments, words):
    result = run(weather, **arguments)
    assert result.failed
    assert words in result.text


def raising(error, is_async):
    def plain():
        raise error

    async def awaited():
        raise error

    return awaited if is_async else plain


@pytest.mark.parametrize("is_async", [False, True])
def test_an_exception_is_a_result_unless_it_is_an_outage(is_async):
    assert run(raising(KeyError("x"), is_async)) == Result("Error: KeyError: 'x'", failed=True)
    assert run(raising(SystemExit(3), is_async)) == Result("Error: SystemExit: 3", failed=True)
    assert run(raising(ToolError("Too far."), is_async)) == Result("Error: Too far.", failed=True)
    for kind in (ToolOutage, RunError):
        with pytest.raises(kind):
            run(raising(kind("down"), is_async))


def test_what_cannot_be_a_tool_is_refused_when_the_config_is_checked():
    def connect(to: socket.socket): ...

    with pytest.raises(ConfigError, match=r"connect cannot be a tool.*socket"):
        Toolbox({"f": connect})
    with pytest.raises(ConfigError, match="cannot be given by name"):
        Toolbox({"f": sys.exit})
    with pytest.raises(ConfigError, match="Tool has to define call"):
        Toolbox({"f": Tool()})
    with pytest.raises(ConfigError, match=r"env\.tools\.f\._target_="):
        Toolbox({"f": "python"})
    with pytest.raises(ConfigError, match="has no tools"):
        Toolbox({"f": None})
