"""Finds the responses and the tools that a table's rows hold, for training on given responses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from components.data import names
from components.data.cells import UnfitRow
from components.data.columns import Column, ColumnChoices, ColumnFinder, Layout
from components.data.conversations import Tools, read_messages, read_tools, reasoning_and_text, with_standard_calls
from components.data.names import plain_name
from components.data.pairs import PairLayout
from components.data.rows import Row
from components.data.values import BadValue, as_prompt, as_text
from components.errors import DataError
from components.types import GivenResponse, Message, Task

_RESPONSE = ("response", "reply", "assistant")
_MODEL_OUTPUT = ("model_response", "model_output", "generation", "prediction", "responses")
_REASONING = (
    *("reasoning_content", "reasoning", "thinking", "thought", "chain_of_thought", "cot", "complex_cot"),
    *("complex_co_t", "rationale", "explanation"),
)
_REMARKS = ("rationale", "explanation")
"""These are reasoning only beside a bare answer. Beside a whole response they speak about it."""
_NO_REASONING = ("", "true", "false", "on", "off", "yes", "no", "0", "1")


@dataclass(frozen=True)
class GivenColumns:
    """Where one table keeps its responses. A row's response comes from the first of `responses` that it fills."""

    layout: Layout
    responses: Sequence[Column]
    conversation: Column | None
    """It is among the responses, and holds their prompt too."""
    reasoning: Column | None
    tools: Column | None
    pairs: PairLayout | None
    others: Sequence[str]
    """The columns that neither the prompt, its images nor its tools come from."""
    pads_fields: bool
    labelled: Sequence[Column]
    """Where the response is that the row's label speaks of. It may be wrong, so it is not the one to imitate."""

    @classmethod
    def find(
        cls, finder: ColumnFinder, layout: Layout, choices: ColumnChoices, pairs: PairLayout | None
    ) -> "GivenColumns":
        def first(candidates: Sequence[str]) -> Column | None:
            for candidate in candidates:
                if spellings := tuple(name for name in finder.names if plain_name(name) == candidate):
                    return Column(spellings)
            return None

        conversation, solution, answer = first(names.CONVERSATION), layout.solution, layout.answer
        reasoning, response = first(_REASONING), first(_RESPONSE)
        if reasoning in (layout.prompt, answer) or (choices.solution and reasoning == solution):
            reasoning = None
        if solution == reasoning:
            solution = None
        completion, output = first(("completion",)), first((*_MODEL_OUTPUT, "output"))
        is_remark = reasoning and plain_name(reasoning.name) in _REMARKS
        if is_remark and (completion or solution or response or conversation):
            reasoning = None
        labelled = []
        if choices.solution:
            written = [solution, answer]
        elif first(names.LABEL) and (completion or response or output):  # The label is of that, and not of a reference.
            labelled = [column for column in (completion, response, output) if column]
            reference = answer if answer and plain_name(answer.name) not in names.LABEL else None
            written = [completion, solution, reference, response, output]
        else:
            written = [completion, solution, *((answer, response) if choices.answer else (response, answer)), output]
        if choices.solution or (choices.prompt and layout.prompt != conversation):
            responses = [*written, conversation]
        else:
            responses = [conversation, *written]
        if pairs:  # Its chosen response is a better demonstration than a bare answer.
            responses = [completion, solution]
        tools, image = first(("tools", "functions")), first([name for tier in names.IMAGE for name in tier])
        read = {name for column in (layout.prompt, layout.input, tools, image) if column for name in column.spellings}
        return cls(
            layout,
            [column for column in responses if column and (column == conversation or column != layout.prompt)],
            conversation,
            reasoning,
            tools,
            pairs,
            [name for name in finder.names if name not in read and name != choices.image],
            finder.table.pads_fields,
            () if pairs or conversation else labelled,
        )

    def add_to(self, task: Task, row: Row) -> Task:
        """The task with its row's tools and responses. Raises `DataError` for malformed tools or calls."""
        try:
            cell = self.tools.read(row) if self.tools else None
            tools = read_tools(cell, pads_fields=self.pads_fields) if cell else task.tools
            prompt = task.prompt
            if isinstance(task.prompt, list):
                prompt = with_standard_calls(task.prompt, tools, pads_fields=self.pads_fields)
                if task.is_dialogue and prompt and task.prompt[-1]["role"] != prompt[-1]["role"] == "assistant":
                    prompt.pop()  # A conversation's last call is its response.
            given = self._pair(task, row, tools) if self.pairs else {}
        except UnfitRow as fault:
            raise DataError(f"{row.origin}: {fault}. Mend it.") from None
        try:
            response = self._response(task, row, tools)
            if self.labelled and (own := replace(self, responses=self.labelled)._response(task, row, tools)):
                given["labelled"] = own
        except UnfitRow as fault:
            response = GivenResponse([], fault=str(fault))
        if response:
            given["response"] = response
        return replace(task, prompt=prompt, tools=tools, given=given)

    def _pair(self, task: Task, row: Row, tools: Tools) -> dict[str, GivenResponse]:
        assert self.pairs
        columns = {"chosen": self.pairs.chosen, "rejected": self.pairs.rejected}
        given = {}
        for (role, column), response in zip(columns.items(), self.pairs.responses(row), strict=True):
            messages: list[Message] = response or [{"role": "assistant", "content": task.columns[role]}]
            given[role] = self._given(with_standard_calls(messages, tools, pads_fields=self.pads_fields), column)
        return given

    def _response(self, task: Task, row: Row, tools: Tools) -> GivenResponse | None:
        for column in self.responses:
            cell = column.read(row)
            if column == self.conversation:
                if found := self._from_conversation(task, row, column, tools):
                    return found
            elif _holds_messages(cell):
                messages = read_messages(cell, tools, pads_fields=self.pads_fields)
                assert isinstance(messages, list)
                return self._with_reasoning(row, messages, column)
            elif (text := self._text(task, column, cell)).strip():
                return self._with_reasoning(row, [{"role": "assistant", "content": text}], column)
        if self.pairs:
            return None
        if self.reasoning and (text := _as_text(self.reasoning.read(row))).strip():
            return self._given([{"role": "assistant", "content": text}], self.reasoning)
        if self.layout.prompt and self.layout.prompt != self.conversation and isinstance(task.prompt, list):
            return self._from_conversation(task, row, self.layout.prompt, tools)
        return None

    def _from_conversation(self, task: Task, row: Row, column: Column, tools: Tools) -> GivenResponse | None:
        """The last reply of a whole conversation, after the rest of it."""
        messages = read_messages(column.read(row), tools, pads_fields=self.pads_fields)
        if isinstance(messages, str) or len(messages) < 2 or messages[-1]["role"] != "assistant":
            return None
        given = self._with_reasoning(row, messages[-1:], column)
        # The task's own prompt, where it is the same, has its images marked.
        is_own = task.is_dialogue and column == self.layout.prompt
        return given if is_own else replace(given, prompt=messages[:-1])

    def _text(self, task: Task, column: Column, cell: Any) -> str:
        """A cell such as `#### 72` holds only an answer, without the mark."""
        text = _as_text(cell)
        is_marked_answer = column == self.layout.answer and text.lstrip().startswith("####") and "\n" not in text
        return (task.answer or "") if is_marked_answer else text

    def _with_reasoning(self, row: Row, messages: list[Message], column: Column) -> GivenResponse:
        """A column of reasoning belongs to the last reply, unless that has its own."""
        reasoning = _as_text(self.reasoning.read(row)) if self.reasoning else ""
        if not self.reasoning or reasoning.strip().lower() in _NO_REASONING:
            return self._given(messages, column)
        own, text = reasoning_and_text(messages[-1])
        if own or "</think>" in text or reasoning.strip() in text:
            return self._given(messages, column)
        return self._given([*messages[:-1], messages[-1] | {"reasoning_content": reasoning}], self.reasoning, column)

    def _given(self, messages: Sequence[Message], *columns: Column) -> GivenResponse:
        used = {name for column in columns for name in column.spellings}
        unused = tuple(name for name in self.others if name not in used)
        return GivenResponse(messages, tuple(column.name for column in columns), unused=unused)


def _holds_messages(cell: Any) -> bool:
    try:
        return bool(cell) and isinstance(as_prompt(cell), list)
    except BadValue:  # Such as a list of numbers, or an object that is the answer.
        return isinstance(cell, list) and isinstance(cell[0], dict) and "role" in cell[0]


def _as_text(cell: Any) -> str:
    try:
        return as_text(cell)
    except BadValue as problem:
        raise UnfitRow(f"its response {problem}") from None
