"""Hashes of content. None depends on the file's name, the process or the run's seed."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any

from components.data.scripts import normal_form
from components.types import ImageSource, Message, Task

_canonical_json = json.JSONEncoder(sort_keys=True, default=repr).encode


def content_hash(*parts: Any) -> str:
    """Sixteen hex digits for anything that JSON can hold."""
    return _hash(_canonical_json(parts))


def task_id(prompt: str | list[Message], answer: str | None, images: Sequence[ImageSource] = ()) -> str:
    """The `Task.id` for this content, which is the same in every run."""
    text = prompt if isinstance(prompt, str) else _canonical_json(prompt)
    return _hash(f"{text}\0{answer or ''}{image_ids(images)}")


def image_ids(images: Sequence[ImageSource]) -> str:
    return "".join(f"\0{image.id}" for image in images)


def prompt_key(task: Task) -> str:
    """Return a key that is equal for prompts that differ only in case, spacing, a system message or being a chat."""
    if isinstance(task.prompt, str):
        text = task.prompt
    else:
        messages = [message for message in task.prompt if message["role"] != "system"] or task.prompt
        contents = (message["content"] for message in messages)
        text = " ".join(content if isinstance(content, str) else _canonical_json(content) for content in contents)
    text = text.replace(task.instruction, "")
    return _hash(" ".join(normal_form("NFC", text).casefold().split()) + image_ids(task.images))


def fingerprint(tasks: Iterable[Task]) -> str:
    """Return a hash that changes with the content or order of the tasks, but not when their file is moved."""
    digest = hashlib.blake2b(digest_size=8)
    for task in tasks:
        content = [task.prompt_as_written or task.prompt, task.answer, task.solution, task.category, dict(task.columns)]
        digest.update((_canonical_json(content) + image_ids(task.images)).encode())
    return digest.hexdigest()


def data_fingerprint(tasks: Iterable[Task], like: str | None = None) -> str:
    """Identifies all that a run reads of its tasks, as `VERSION:HASH`.

    With `like`, a fingerprint that a run has stored, the result is of that one's version, so that the two compare.
    """
    if like is not None and is_first_version(like):
        return fingerprint(tasks)
    digest = hashlib.blake2b(digest_size=8)
    for task in tasks:
        # An image counts by its content, and its row may hold a path that changes when the project is moved.
        row = task.row.values if task.row and not task.images else None
        given = {role: [response.messages, response.prompt] for role, response in task.given.items()}
        digest.update(_canonical_json([fingerprint([task]), row, given, task.tools, task.repeats]).encode())
    return f"2:{digest.hexdigest()}"


def is_first_version(stored: str) -> bool:
    """Whether 0.1.0 wrote this data fingerprint. It has no version in front, and covers only the cleaned columns."""
    return ":" not in stored


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()
