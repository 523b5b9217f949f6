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


def checked_picture(source: bytes | Path) -> ImageSource:
    """Raises `BadValue` unless the whole image decodes. A file's content is not kept in memory."""
    from PIL import Image

    content = source if isinstance(source, bytes) else _read(source)
    try:
        with _opened(content) as image:
            if is_small := image.width * image.height <= MOST_PIXELS:
                image.draft(None, (1, 1))  # A JPEG is still read to its end, but decoded at an eighth of its size.
                image.load()
                image.getexif()
    except Image.DecompressionBombError:
        is_small = False
    except Image.UnidentifiedImageError:
        raise BadValue(f"is in none of the formats {', '.join(_FORMATS)}. Replace or convert it") from None
    except Exception as error:  # Each of Pillow's decoders raises its own kinds.
        raise BadValue(f"is damaged ({error}). Replace it") from None
    if not is_small:
        raise BadValue(_TOO_LARGE)
    return ImageSource(_digest(content), source if isinstance(source, bytes) else str(source.absolute()))


def picture_of(image: Image) -> ImageSource:
    """For an image that a program has drawn."""
    image.save(file := io.BytesIO(), "PNG")
    return ImageSource(_digest(file.getvalue()), file.getvalue())


def decoded(picture: ImageSource) -> Image:
    """As a viewer shows it: upright, in RGB, and white where it is transparent."""
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(_opened(_content(picture)))
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips at 255.
        image = image.convert("I").point(lambda value: value / 257).convert("L")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


@functools.lru_cache(maxsize=4096)
def size_of(picture: ImageSource) -> tuple[int, int]:
    """The width and height of `decoded`."""
    with _opened(_content(picture)) as image:
        # Pillow turns a TIFF by itself.
        is_turned = image.format != "TIFF" and image.getexif().get(_ORIENTATION) in _ON_ITS_SIDE
        return (image.height, image.width) if is_turned else image.size


def thumbnail_url(picture: ImageSource) -> str:
    """A data: URL of a few kilobytes."""
    image = decoded(picture)
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    image.save(file := io.BytesIO(), "JPEG", quality=80)
    return _data_url("image/jpeg", file.getvalue())


def as_cell(picture: ImageSource) -> str:
    """Text that `data=file` reads as the same picture."""
    if isinstance(picture.source, str):
        return picture.source
    return _data_url(f"image/{str(_opened(picture.source).format).lower()}", picture.source)


def _opened(content: bytes) -> Image:
    from PIL import Image

    return Image.open(io.BytesIO(content), formats=_FORMATS)


def _content(picture: ImageSource) -> bytes:
    if isinstance(picture.source, bytes):
        return picture.source
    try:
        if _digest(content := _read(Path(picture.source))) == picture.id:
            return content
        raise BadValue("has changed")
    except BadValue:
        raise DataError(
            f"The image {picture.source} has changed or gone since the data was loaded. Put it back and resume."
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
