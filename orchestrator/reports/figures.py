"""The style that all figures share, and their rendering. Pyplot is not used, so no display or backend is needed."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D

# Okabe and Ito's colours, which most colour-blind readers can tell apart, with a darker yellow.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555", "#8C7A00")
_DASHES = ("-", "--", ":", "-.")
_WIDTH = 10.0
_STYLE: dict[Any, Any] = {
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-3, 5),
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "text.parse_math": False,  # A $ in a label is text.
    "text.usetex": False,
    "svg.hashsalt": "baton",  # The same runs give the same file.
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}


@dataclass(frozen=True)
class Figure:
    """A row of panels. It is drawn only when it is written."""

    name: str
    """The name of its file, without the suffix."""
    caption: str
    panels: Sequence[Callable[[Axes], None]]
    legend: Sequence[str] = ()
    """The name of each series, in the order of `style`."""
    height: float = 2.9


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def style(index: int) -> dict[str, Any]:
    return {"color": colour(index), "linestyle": _DASHES[index // len(_COLOURS) % len(_DASHES)]}


def short(label: str, width: int = 56) -> str:
    """Wraps a label to two lines for an axis or a legend, without control characters, which would break the SVG."""
    text = "".join(character if character.isprintable() else " " for character in label)
    lines = textwrap.wrap(text, width)
    return "\n".join(lines if len(lines) <= 2 else [lines[0], f"…{text[1 - width :]}"])


@contextmanager
def in_style(font_size: float = 9) -> Iterator[None]:
    """The caller's matplotlib backend and style are left as they were."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rc_file_defaults()  # A notebook's theme must not reach the report.
        matplotlib.rcParams.update(_STYLE | {"font.size": font_size})
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def save(canvas: Canvas, file: io.BytesIO, suffix: str) -> None:
    """Without a date, so that the same runs give the same file."""
    canvas.savefig(file, format=suffix, metadata={"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(suffix))


def render(figure: Figure, formats: Sequence[str]) -> dict[str, bytes]:
    """Returns the figure's file in each format."""
    with in_style():
        names = [short(name) for name in figure.legend]
        longest = max((len(line) for name in names for line in name.splitlines()), default=1)
        columns = max(1, min(len(names), 130 // (longest + 8)))
        legend_lines = -(-len(names) // columns) * (1 + any("\n" in name for name in names))
        canvas = Canvas(figsize=(_WIDTH, figure.height + 0.2 * legend_lines), layout="constrained")
        for draw, axes in zip(figure.panels, canvas.subplots(1, len(figure.panels), squeeze=False)[0], strict=True):
            draw(axes)
        if names:
            handles = [Line2D([], [], linewidth=2.5, **style(index)) for index in range(len(names))]
            canvas.legend(handles, names, loc="outside lower center", ncols=columns)
        files = {}
        for suffix in formats:
            save(canvas, file := io.BytesIO(), suffix)
            files[suffix] = file.getvalue()
        return files
