"""ToolRL's reward (Qian et al. 2025)."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from components.data.cells import UnfitRow, answer_of
from components.rewards.answers.blocks import tagged
from components.rewards.answers.tool_calls import ToolCall, calls_in, read_calls, same_json
from components.rewards.rows import RowReward
from components.types import Score, Task

_BLOCK = re.compile(r"<(tool_call|response)>(?:(?!</?\1>).)*</\1>", re.DOTALL)


class ToolCallMatch(RowReward[list[ToolCall]]):
    """R = format + 6 m / M - 3. m = J(names) + for each expected call J(parameter names) + its equal values.

    Each expected call takes the best unused call of its name, and M is the most that m can be. The second part is -3
    for calls that cannot be read, and 0 where none is expected. The format then asks for one <response> block.
    """

    name = "tool_call_match"
    advice = 'Write the answer as JSON, such as [{"name": "add", "arguments": {"a": 1}}], or in <tool_call> tags.'

    def expected(self, task: Task) -> list[ToolCall]:
        answer = answer_of(task)
        try:
            return read_calls(answer) if answer.lstrip().startswith(("[", "{")) else calls_in(answer)
        except ValueError as error:
            raise UnfitRow(f"its calls cannot be read ({error})") from None

    def reference(self, task: Task) -> str | None:
        calls = [f"<tool_call>{json.dumps(vars(call))}</tool_call>" for call in self.expected(task)]
        return "\n".join(calls) or "<response>No tool is needed.</response>"

    def grade(self, response: str, expected: list[ToolCall]) -> Score:
        has_calls = "<tool_call>" in response
        replies = tagged(response, "response")
        has_one_reply = len(replies) == 1 and bool(replies[0].strip())
        has_right_blocks = has_calls if expected else has_one_reply and not has_calls
        well_formed = has_right_blocks and not _BLOCK.sub("", response).strip()
        try:
            share = _match(expected, calls_in(response))
        except ValueError:
            share = 0.0
        match, correct = (6 * share - 3, share == 1) if expected else (0.0, well_formed)
        return Score(well_formed + match, correct, {"format": float(well_formed), "match": match}, success=correct)


def _match(expected: Sequence[ToolCall], found: Sequence[ToolCall]) -> float:
    earned = _overlap((call.name for call in expected), (call.name for call in found))
    unused = list(found)
    for wanted in expected:
        fits = [(_fit(wanted, call), -place) for place, call in enumerate(unused) if call.name == wanted.name]
        if fits and (best := max(fits))[0]:
            earned += best[0]
            del unused[-best[1]]
    return earned / (1 + sum(1 + len(call.arguments) for call in expected))


def _fit(wanted: ToolCall, call: ToolCall) -> float:
    given = call.arguments
    equal = sum(name in given and same_json(value, given[name]) for name, value in wanted.arguments.items())
    return _overlap(wanted.arguments, given) + equal


def _overlap(first: Iterable[str], second: Iterable[str]) -> float:
    """Jaccard's, of multisets."""
    ours, theirs = Counter(list(first)), Counter(list(second))
    return (ours & theirs).total() / (ours | theirs).total() if ours or theirs else 1.0
