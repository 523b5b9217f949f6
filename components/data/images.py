"""Image files: checked once when the data loads, and decoded again whenever a model looks at one."""

from __future__ import annotations

import base64
import functools
import hashlib
import io
from pathlib import Path
from typing import TYPE_CHECKING

from components.data.values import BadValue
from components.errors import DataError
from components.types import ImageSource

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_PIXELS = 80_000_000
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")
"""Pillow knows more, and hands some of those to other programs."""
_TOO_LARGE = f"has more than {MOST_PIXELS:,} pixels. Scale it down"
_ORIENTATION, _ON_ITS_SIDE = 0x0112, (5, 6, 7, 8)
_THUMBNAIL_SIDE = 192


def checked_image(source: bytes | Path) -> ImageSource:
    """Return the image's source, or raise `BadValue` unless all of it decodes.

    A file's content is not kept in memory.
    """
    from PIL import Image

    content = source if isinstance(source, bytes) else _read(source)
    try:
        with _opened(content) as opened:
            if is_small := opened.width * opened.height <= MOST_PIXELS:
                opened.draft(None, (1, 1))  # A JPEG is still read to its end, but decoded at an eighth of its size.
                opened.load()
                opened.getexif()
    except Image.DecompressionBombError:
        is_small = False
    except Image.UnidentifiedImageError:
        raise BadValue(f"is in none of the formats {', '.join(_FORMATS)}. Replace or convert it") from None
    except Exception as error:  # Each of Pillow's decoders raises its own kinds.
        raise BadValue(f"is damaged ({error}). Replace it") from None
    if not is_small:
        raise BadValue(_TOO_LARGE)
    return ImageSource(_digest(content), source if isinstance(source, bytes) else str(source.absolute()))


def image_source_of(drawn: Image) -> ImageSource:
    """Encode an image that a program has drawn."""
    drawn.save(file := io.BytesIO(), "PNG")
    return ImageSource(_digest(file.getvalue()), file.getvalue())


def decoded(image: ImageSource) -> Image:
    """Decode the image as a viewer shows it: upright, in RGB, and white where it is transparent."""
    from PIL import Image, ImageOps

    opened = ImageOps.exif_transpose(_opened(_content(image)))
    if opened.mode.startswith("I;16"):  # Pillow's own conversion clips at 255.
        opened = opened.convert("I").point(lambda value: value / 257).convert("L")
    if opened.has_transparency_data:
        opened = Image.alpha_composite(Image.new("RGBA", opened.size, "white"), opened.convert("RGBA"))
    return opened.convert("RGB")


@functools.lru_cache(maxsize=4096)
def size_of(image: ImageSource) -> tuple[int, int]:
    """The width and height of `decoded`."""
    with _opened(_content(image)) as opened:
        # Pillow turns a TIFF by itself.
        is_turned = opened.format != "TIFF" and opened.getexif().get(_ORIENTATION) in _ON_ITS_SIDE
        return (opened.height, opened.width) if is_turned else opened.size


def thumbnail_url(image: ImageSource) -> str:
    """A data: URL of a few kilobytes."""
    opened = decoded(image)
    opened.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    opened.save(file := io.BytesIO(), "JPEG", quality=80)
    return _data_url("image/jpeg", file.getvalue())


def as_cell(image: ImageSource) -> str:
    """Text that `data=file` reads as the same image."""
    if isinstance(image.source, str):
        return image.source
    return _data_url(f"image/{str(_opened(image.source).format).lower()}", image.source)


def _opened(content: bytes) -> Image:
    from PIL import Image

    return Image.open(io.BytesIO(content), formats=_FORMATS)


def _content(image: ImageSource) -> bytes:
    if isinstance(image.source, bytes):
        return image.source
    try:
        if _digest(content := _read(Path(image.source))) == image.id:
            return content
        raise BadValue("has changed")
    except BadValue:
        raise DataError(
            f"The image {image.source} has changed or gone since the data was loaded. Put it back and resume."
        ) from None


def _read(path: Path) -> bytes:
    try:
        if path.is_file():
            return path.read_bytes()
    except OSError as error:
        raise BadValue(f"cannot be read ({error.strerror}). Mend its path or its permissions") from None
    raise BadValue(f"is missing: there is no file {path.absolute()}. Paths start at the data file's folder")


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
