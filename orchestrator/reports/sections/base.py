"""The blocks that a section of the report is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.reports.figures import Figure
from orchestrator.reports.tables import Table


@dataclass(frozen=True)
class Answer:
    variant: str
    run: str
    response: str
    """The response of the problem's first sample."""
    is_correct: bool | None
    correct: int
    scored: int


@dataclass(frozen=True)
class SideBySide:
    """Several runs' answers to one problem."""

    prompt: str
    reference: str | None
    answers: Sequence[Answer]
    images: Sequence[str] = ()


@dataclass(frozen=True)
class Conversation:
    title: str
    prompt: str
    images: Sequence[str]
    sample: Mapping[str, Any]
    """The sample as the evaluation stored it, with its `turns`."""


Block = str | Table | Figure | SideBySide | Conversation
"""One part of a section. A string is a paragraph."""


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    blocks: Sequence[Block]
