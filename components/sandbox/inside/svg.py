"""Renders an SVG. One may name files, or take any time and memory, so that happens here."""

import base64
from collections.abc import Iterator, Mapping
from typing import Any

import resvg_py


def answer(message: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator[str | None]:
    """A PNG file in base64, or None for text that is no SVG."""
    size = {"width": message["size"], "height": message["size"]}
    try:
        png = resvg_py.svg_to_bytes(svg_string=message["svg"], background="white", skip_system_fonts=True, **size)
    except ValueError:
        yield None
    else:
        yield base64.b64encode(bytes(png)).decode()
