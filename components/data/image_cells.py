"""A row's images, from its image column and from the parts of its chat messages."""

import base64
import contextlib
import re
from pathlib import Path
from typing import Any

from components.data.columns import Column
from components.data.images import checked_image
from components.data.rows import Row
from components.data.values import BadValue, as_text, json_or_python
from components.errors import DataError
from components.types import IMAGE_MARK, ImageSource, Message

Prompt = str | list[Message]

_IMAGE_PARTS = ("image", "image_url", "input_image")
_SOURCE_FIELDS = ("bytes", "image", "image_url", "url", "path")
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)


class ImageReader:
    """Paths start at `folder`. A file that several rows name is read once."""

    def __init__(self, column: Column | None, folder: Path) -> None:
        self.column, self._folder = column, folder
        self._files: dict[str, ImageSource] = {}

    def read(self, row: Row, prompt: Prompt) -> tuple[Prompt, tuple[ImageSource, ...]]:
        """The prompt as text, with a mark where it had an image part, and the images in the order of the marks."""
        if not self.column and not _has_image_parts(prompt):
            return prompt, ()
        try:
            prompt, places = _flattened(prompt)
            listed = _listed(self.column.read(row)) if self.column else []
            if places and places.count(None) != len(listed):
                raise BadValue(
                    f"has places for {places.count(None)} of the row's images, and the row lists {len(listed)}. "
                    f"Give it one {IMAGE_MARK} for each, or none"
                )
        except BadValue as problem:
            raise DataError(f"{row.origin}: the prompt {problem}.") from None
        unplaced = iter(listed)
        sources = [next(unplaced) if place is None else place for place in places] or listed
        return prompt, tuple(self._image(row, source) for source in sources)

    def _image(self, row: Row, source: Any) -> ImageSource:
        name = f" {source[:80]!r}" if isinstance(source, str) and not source.startswith("data:") else ""
        try:
            if isinstance(source, bytes):
                return checked_image(source)
            if not isinstance(source, str):
                raise BadValue(f"is {source!r:.40}. Give a path, a data: URL or bytes")
            if source.startswith("data:"):
                return checked_image(_embedded(source))
            if source not in self._files:
                self._files[source] = checked_image(self._path(source))
            return self._files[source]
        except BadValue as problem:
            raise DataError(f"{row.origin}: the image{name} {problem}.") from None

    def _path(self, text: str) -> Path:
        if _URL.match(text := text.removeprefix("file://")):
            raise BadValue("is a URL, and Baton never fetches one. Download it, and give its path")
        path = self._folder / (Path.home() / text[2:] if text.startswith("~/") else text)
        from_windows = Path(str(path).replace("\\", "/"))
        return from_windows if "\\" in text else path


def _has_image_parts(prompt: Prompt) -> bool:
    contents = [] if isinstance(prompt, str) else [message["content"] for message in prompt]
    return any(_is_image(part) for content in contents if isinstance(content, list) for part in content)


def _is_image(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in _IMAGE_PARTS


def _flattened(prompt: Prompt) -> tuple[Prompt, list[Any]]:
    """With it, for each place of an image, its source, or None where that is to come from the column."""
    if isinstance(prompt, str):
        return prompt, [None] * prompt.count(IMAGE_MARK)
    messages, places = [], []
    for message in prompt:
        content, texts, is_reply = message["content"], [], message["role"] == "assistant"
        for part in content if isinstance(content, list) else [content]:
            if _is_image(part) and not is_reply:
                texts.append(IMAGE_MARK)
                places.append(_source(part))
            elif isinstance(part, dict) and part.get("type") not in ("text", "input_text"):
                raise BadValue(f"has a part of the type {part.get('type')!r} from the {message['role']}. Remove it")
            else:
                texts.append(as_text(part.get("text") if isinstance(part, dict) else part))
                places += [] if is_reply else [None] * texts[-1].count(IMAGE_MARK)
        messages.append(message | {"content": "".join(texts)})
    return messages, places


def _listed(cell: Any) -> list[Any]:
    if isinstance(cell, str) and cell.lstrip().startswith("[") and cell.rstrip().endswith("]"):
        with contextlib.suppress(ValueError):  # Then it is a file's name.
            cell = json_or_python(cell)
    sources = map(_source, cell if isinstance(cell, list) else [cell])
    return [source for source in sources if source is not None]


def _source(value: Any) -> Any:
    """None for a blank, and for a part that only holds a place."""
    if isinstance(value, dict) and (_is_image(value) or not value.keys().isdisjoint(_SOURCE_FIELDS)):
        return next((_source(value[name]) for name in _SOURCE_FIELDS if value.get(name)), None)
    if isinstance(value, str | float):
        return as_text(str(value) if isinstance(value, str) else value).strip() or None
    return value


def _embedded(url: str) -> bytes:
    try:
        return base64.b64decode(url.partition(";base64,")[2])
    except ValueError:
        raise BadValue("is a data: URL that is not valid base64. Mend it") from None
