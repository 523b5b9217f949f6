"""Images in a prompt: from marks in its text to a chat template's parts, and from placeholders to image tokens."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from components.errors import DataError
from components.models.vision.image_tokens import image_tokens
from components.types import IMAGE_MARK, Message, Task, text_of

if TYPE_CHECKING:
    from components.models.vision.image_formats import ImageFormat


def in_parts(messages: Sequence[Message], images: int, vision_format: ImageFormat) -> list[Message]:
    """Each content as a list of parts. Without a mark, the images open the user's first message."""
    texts = [text_of(message["content"]) for message in messages]
    asking = [place for place, message in enumerate(messages) if message["role"] != "assistant"]
    if not any(IMAGE_MARK in texts[place] for place in asking):
        first = next((place for place in asking if messages[place]["role"] == "user"), 0)
        texts[first] = IMAGE_MARK * images + texts[first]
    parted, left = [], images
    for place, (message, text) in enumerate(zip(messages, texts, strict=True)):
        pieces = text.split(IMAGE_MARK, left if place in asking else 0)
        left -= len(pieces) - 1
        parts: list[dict[str, str]] = []
        for piece in pieces:
            plain = _without_claims(piece, vision_format)
            parts += [{"type": "image"}, *([{"type": "text", "text": plain}] if plain or not text else [])]
        parted.append(message | {"content": parts[1:]})
    return parted


def _without_claims(text: str, vision_format: ImageFormat) -> str:
    """Break up the model's image tokens in a text, where they would claim an image."""
    for token in (vision_format.mark, vision_format.placeholder):
        text = text.replace(token, f"{token[0]} {token[1:]}")
    return text


def without_template(messages: Sequence[Message], vision_format: ImageFormat) -> str:
    texts = ("".join(part.get("text", vision_format.without_template) for part in each["content"]) for each in messages)
    return "\n\n".join(texts)


def expanded(rendered: str, task: Task, vision_format: ImageFormat) -> str:
    """With each image's one mark replaced by all that the model reads for it."""
    first, *rest = rendered.split(vision_format.mark)
    if not 0 < len(rest) <= len(task.images):
        raise DataError(
            f"{task.origin or task.id}: the chat template wrote {vision_format.mark} {len(rest)} times for "
            f"{len(task.images)} images. Set model.chat_template to one that writes it once for each image part."
        )
    try:
        pairs = zip(task.images, rest, strict=False)
        return first + "".join(vision_format.layout(image).text + text for image, text in pairs)
    except DataError:
        raise
    except ValueError as error:
        raise DataError(f"{task.origin or task.id}: the model cannot take this image ({error}). Crop it.") from None


def with_image_tokens(tokens: Sequence[int], task: Task, vision_format: ImageFormat) -> list[int]:
    own = (token for image in task.images for token in image_tokens(image, vision_format.layout(image).vectors))
    placeholder = vision_format.placeholder_id
    return [next(own) if token == placeholder else token for token in tokens]
