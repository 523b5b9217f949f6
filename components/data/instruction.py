"""A sentence that follows every prompt of a data set, such as one that asks for the answer in a box."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from components.data.base import Splits
from components.types import Message, Task


def with_instruction(splits: Splits, instruction: str | None) -> Splits:
    """Each task keeps its id and its split, so that wordings are compared on the same problems."""
    if not instruction:
        return splits
    train, validation, test = (
        [_instructed(task, instruction) for task in tasks] for tasks in (splits.train, splits.validation, splits.test)
    )
    return Splits(train, validation, test, [*splits.notes, f"Each prompt ends with data.instruction: {instruction}"])


def _instructed(task: Task, instruction: str) -> Task:
    if instruction in task.prompt_text:
        return task
    added = f"\n\n{instruction}"
    prompt = task.prompt + added if isinstance(task.prompt, str) else _in_chat(task.prompt, added)
    given = {
        role: replace(response, prompt=_in_chat(response.prompt, added)) if response.prompt else response
        for role, response in task.given.items()
    }
    return replace(task, prompt=prompt, given=given, instruction=added, prompt_as_written=None)


def _in_chat(messages: Sequence[Message], added: str) -> list[Message]:
    """At the end of the user's last message."""
    chat = list(messages)
    for place in reversed(range(len(chat))):
        if chat[place]["role"] == "user":
            content: Any = chat[place]["content"]
            longer = [*content, {"type": "text", "text": added}] if isinstance(content, list) else content + added
            chat[place] = chat[place] | {"content": longer}
            break
    return chat
