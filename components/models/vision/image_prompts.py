"""Images in a prompt: from marks in its text to a chat template's parts, and from placeholders to image tokens."""

from collections.abc import Sequence

from components.errors import DataError
from components.models.vision.image_formats import ImageFormat
from components.models.vision.image_tokens import image_tokens
from components.types import IMAGE_MARK, Message, Task, text_of


def in_parts(messages: Sequence[Message], images: int, placeholder: str) -> list[Message]:
    """Each content as a list of parts. Without a mark, the images open the user's first message."""
    texts = [text_of(message["content"]) for message in messages]
    asking = [place for place, message in enumerate(messages) if message["role"] != "assistant"]
    if images and not any(IMAGE_MARK in texts[place] for place in asking):
        first = next((place for place in asking if messages[place]["role"] == "user"), 0)
        texts[first] = IMAGE_MARK * images + texts[first]
    parted, left = [], images
    for place, (message, text) in enumerate(zip(messages, texts, strict=True)):
        pieces = text.split(IMAGE_MARK, left if place in asking else 0)
        left -= len(pieces) - 1
        parts: list[dict[str, str]] = []
        for piece in pieces:
            # Text that spells the placeholder would claim an image.
            plain = piece.replace(placeholder, f"{placeholder[0]} {placeholder[1:]}") if images else piece
            parts += [{"type": "image"}, *([{"type": "text", "text": plain}] if plain or not text else [])]
        parted.append(message | {"content": parts[1:]})
    return parted


def without_template(messages: Sequence[Message], vision_format: ImageFormat) -> str:
    texts = ("".join(part.get("text", vision_format.without_template) for part in each["content"]) for each in messages)
    return "\n\n".join(texts)


def expanded(rendered: str, task: Task, vision_format: ImageFormat) -> str:
    """With each image's one placeholder replaced by all that the model reads for it."""
    first, *rest = rendered.split(vision_format.placeholder)
    if not 0 < len(rest) <= len(task.images):
        raise DataError(
            f"{task.origin or task.id}: the chat template wrote {vision_format.placeholder} {len(rest)} times for "
            f"{len(task.images)} images. Set model.chat_template to one that writes it once for each image part."
        )
    try:
        return first + "".join(vision_format.text(image) + text for image, text in zip(task.images, rest, strict=False))
    except DataError:
        raise
    except ValueError as error:
        raise DataError(f"{task.origin or task.id}: the model cannot take this image ({error}). Crop it.") from None


def with_image_tokens(tokens: Sequence[int], task: Task, vision_format: ImageFormat) -> list[int]:
    counts = ((image, vision_format.text(image).count(vision_format.placeholder)) for image in task.images)
    own = (token for image, count in counts for token in image_tokens(image, count))
    return [next(own) if token == vision_format.placeholder_id else token for token in tokens]
