"""A problem for the policy, as a data source gives it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Protocol

Message = dict[str, Any]
"""One chat message: `role`, `content`, and whatever else the chat template reads."""

IMAGE_MARK = "<image>"
"""Where an image stands in a prompt's text."""


def text_of(content: Any) -> str:
    """A message's content, which may be a list of parts, as text."""
    if not isinstance(content, list):
        return str(content)
    parts = (part if isinstance(part, dict) else {"text": part} for part in content)
    return "".join(f"<{part.get('type')}>" if part.get("text") is None else str(part["text"]) for part in parts)


@dataclass(frozen=True, slots=True)
class ImageSource:
    id: str
    """Derives from its content."""
    source: str | bytes = field(compare=False, repr=False)
    """The path of an image file, or that file's content."""


@dataclass(frozen=True, slots=True)
class GivenResponse:
    """A response that a row holds for offline training, with its reasoning, tool calls and tool results."""

    messages: Sequence[Message]
    columns: tuple[str, ...] = ()
    """The columns that it was read from."""
    prompt: Sequence[Message] | None = None
    """What it follows, where that is not the task's prompt."""
    fault: str = ""
    """Why it cannot be trained on. Only a method that trains on it reports that."""
    unused: tuple[str, ...] = ()
    """The row's columns that neither it nor its prompt comes from."""


class SourceRow(Protocol):
    """A row of the user's data, before any column was given a role or cleaned."""

    values: dict[str, Any]
    """As the file holds them. Every cell of a CSV file or a workbook is text."""

    def typed(self) -> dict[str, Any]:
        """A new copy of the row as the `datasets` library gives it, which is what TRL and verl pass on."""


@dataclass(frozen=True, slots=True)
class Task:
    """One problem. `id` derives from its content, so it is the same in every run and on every rank."""

    id: str
    prompt: str | list[Message]
    answer: str | None = None
    solution: str | None = None
    category: str | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    """The row's other columns."""
    origin: str = ""
    """Where it was read, such as `train.csv, line 7`, for messages."""
    is_dialogue: bool = False
    """Whether it was a whole conversation, so that its earlier replies are worth learning too."""
    tools: Sequence[Mapping[str, Any]] = ()
    """The JSON schemas of the functions that the chat template offers."""
    images: tuple[ImageSource, ...] = ()
    """In the order of the prompt's marks. In a prompt without any, they open the user's first message."""
    given: Mapping[str, GivenResponse] = field(default_factory=dict)
    """The responses that the row holds, by role: `response`, `chosen`, `rejected` or `labelled`."""
    answer_value: list[Any] | dict[str, Any] | None = None
    """The list or object that the row gives as its answer. `answer` is then its JSON text."""
    has_decimal_comma: bool = False
    """Whether the answer is a number from a table with decimal commas. `answer` itself has a point."""
    instruction: str = ""
    """What `data.instruction` has added to the prompt. It is no part of the problem when prompts are compared."""
    prompt_as_written: str | list[Message] | None = field(default=None, compare=False, repr=False)
    """The prompt before its tool calls were brought into one layout, where that changed it. Fingerprints take this."""
    repeats: int = 1
    """How many times the data holds this row. An evaluation takes samples for each."""
    held_out: bool = False
    """Whether it was set aside from the training data, whose repeats are weights or padding and not samples."""
    row: SourceRow | None = field(default=None, compare=False, repr=False)
    """What it was read from. A generated task has none."""

    @property
    def messages(self) -> list[Message]:
        """The prompt as a new list of chat messages. Plain text is the user's."""
        return [{"role": "user", "content": self.prompt}] if isinstance(self.prompt, str) else list(self.prompt)

    @property
    def prompt_text(self) -> str:
        """The prompt for people to read. The model reads it through its chat template instead."""
        if isinstance(self.prompt, str):
            return self.prompt
        return "\n".join(f"{message['role']}: {text_of(message['content'])}" for message in self.prompt)

    def to_plain(self) -> dict[str, Any]:
        """What can be saved or sent of a task: all but its `row`, in Python's own containers."""
        plain = {name: getattr(self, name) for name in self.__slots__ if name != "row"}
        given = {role: asdict(response) for role, response in self.given.items()}
        return plain | {"given": given, "images": [(image.id, image.source) for image in self.images]}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "Task":
        given = {role: GivenResponse(**response) for role, response in plain["given"].items()}
        return cls(**{**plain, "given": given, "images": tuple(ImageSource(*image) for image in plain["images"])})

    def before(self, place: int) -> "Task":
        """A dialogue up to that message, without the images that come later."""
        if isinstance(self.prompt, str):
            return self
        marks = [text_of(each["content"]).count(IMAGE_MARK) * (each["role"] != "assistant") for each in self.prompt]
        images = self.images[: sum(marks[:place])] if any(marks) else self.images
        return replace(self, prompt=self.prompt[:place], images=images)
