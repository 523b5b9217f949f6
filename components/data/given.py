"""The responses that a row holds, as offline training reads them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from components.data.cells import UnfitRow, column
from components.data.conversations import ROLES, reasoning_and_text
from components.data.names import LABEL
from components.types import GivenResponse, Message, Task

Response = str | Sequence[Message]
"""Plain text, or the assistant's messages with their reasoning and calls, and the tools' results between them."""

_LABELS = dict.fromkeys(("true", "yes", "good"), 1.0) | dict.fromkeys(("false", "no", "bad"), 0.0)


def demonstrated(task: Task) -> GivenResponse | None:
    """The row's response, or else its chosen one. None for a task that was not read from a table."""
    return task.given.get("response") or task.given.get("chosen")


def demonstrations(task: Task) -> list[tuple[Task, Response]]:
    """Each reply of the assistant that is to be imitated, after the prompt that it answers."""
    given = demonstrated(task)
    if given is None:
        text = task.solution or task.columns.get("chosen") or task.answer
        if not isinstance(text, str) or not text.strip():
            raise UnfitRow("it does not end with a reply that has text" if task.is_dialogue else "it has no response")
        given = GivenResponse([{"role": "assistant", "content": text}])
    asked = _asked(task, given)
    is_dialogue = (task.is_dialogue or given.prompt is not None) and "chosen" not in task.given
    if len(given.messages) == 1 and not is_dialogue and "weight" not in given.messages[0]:
        return [(asked, _simplified(given.messages))]
    messages = [*asked.messages, *given.messages]
    if unknown := [message["role"] for message in messages if message["role"] not in ROLES]:
        raise UnfitRow(f"the role {unknown[0]!r} is none of {', '.join(ROLES)}")
    whole, first = replace(asked, prompt=messages, is_dialogue=True), 1 if is_dialogue else len(asked.messages)
    found = [
        (whole.before(place), _simplified([message]))
        for place, message in enumerate(messages)
        if place >= first and message["role"] == "assistant" and _is_trained(message) and not _is_empty(message)
    ]
    if not found:
        raise UnfitRow("each of its replies has the weight 0")
    return found


def pair_of(task: Task) -> tuple[Response, Response]:
    """The chosen and the rejected response to the task's prompt."""
    if "chosen" in task.given:
        return _simplified(task.given["chosen"].messages), _simplified(task.given["rejected"].messages)
    if not isinstance(task.columns.get("chosen"), str) or not isinstance(task.columns.get("rejected"), str):
        raise UnfitRow("it has no `chosen` and `rejected`")
    return task.columns["chosen"], task.columns["rejected"]


def labelled_responses(task: Task) -> list[tuple[Task, Response, float]]:
    """Its one response with its label or score, or its pair as 1 and 0. Each comes after the prompt that it answers."""
    if "chosen" in task.columns:
        return [(task, response, label) for response, label in zip(pair_of(task), (1.0, 0.0), strict=True)]
    label = column(task, *LABEL)
    given = task.given.get("labelled") or task.given.get("response")
    if given and [name.casefold() for name in given.columns] != ["label"]:
        asked, response = _asked(task, given), _simplified(given.messages)
    elif isinstance(text := task.solution or column(task, "response"), str):
        asked, response = task, text
    else:
        raise UnfitRow("it has no `completion`")
    if label is None:
        raise UnfitRow("it has no `label`")
    return [(asked, response, _as_number(label))]


def advantages_over_values(tasks: Sequence[Task]) -> dict[str, list[float]]:
    """By task, each response's reward less the value of its prompt.

    That is the row's `value`, or else the mean reward of the prompt's responses if it has several, or else of all.
    """
    rewards = {task.id: [reward for _, _, reward in labelled_responses(task)] for task in tasks}
    by_prompt: dict[object, list[float]] = defaultdict(list)
    for task in tasks:
        by_prompt[task.prompt_text, task.images] += rewards[task.id]
    overall, found = fmean(reward for own in rewards.values() for reward in own), {}
    for task in tasks:
        stated, own = column(task, "value"), by_prompt[task.prompt_text, task.images]
        value = _as_number(stated) if stated is not None else fmean(own) if len(own) > 1 else overall
        found[task.id] = [reward - value for reward in rewards[task.id]]
    return found


def _asked(task: Task, given: GivenResponse) -> Task:
    """The task with the prompt that the response follows. Raises `UnfitRow` for a response that cannot be trained."""
    if given.fault:
        raise UnfitRow(given.fault)
    if given.messages[-1]["role"] != "assistant" or _is_empty(given.messages[-1]):
        raise UnfitRow("it does not end with a reply that has text")
    return task if given.prompt is None else replace(task, prompt=list(given.prompt), is_dialogue=True)


def _simplified(messages: Sequence[Message]) -> Response:
    """One message that holds nothing but text is that text."""
    reasoning, text = reasoning_and_text(messages[0])
    return messages if len(messages) > 1 or reasoning or "tool_calls" in messages[0] else text


def _is_empty(reply: Message) -> bool:
    return "tool_calls" not in reply and not "".join(reasoning_and_text(reply)).strip()


def _is_trained(reply: Message) -> bool:
    """In OpenAI's layout, a reply with the weight 0 is only read."""
    if (weight := reply.get("weight", 1)) not in (0, 1):
        raise UnfitRow(f"a reply has the weight {weight!r:.40}, which is neither 0 nor 1")
    return bool(weight)


def _as_number(value: object) -> float:
    try:
        if math.isfinite(number := float(_LABELS.get(str(value).strip().lower(), str(value)))):
            return number
    except ValueError:
        pass
    raise UnfitRow(f"{value!r} is neither a number nor true or false")
