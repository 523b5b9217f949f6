"""A vision tower's output as tables with a row for each vector, so that any vectors of any images can be put together.

Besides the vectors that take the placeholders' places, some models have further tables, such as Qwen3-VL's DeepStack
features, which are added to the first layers' outputs.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from components.errors import RunError

_VECTORS = "pooler_output"
_UNREAD = ("last_hidden_state", "hidden_states", "attentions")


@dataclass(frozen=True)
class _Table:
    """How the model wants one table: in how many nested lists, and with how many dimensions."""

    lists: int
    dimensions: int

    def wrapped(self, table: Tensor) -> Any:
        value: Any = table[(None,) * (self.dimensions - 2)]
        for _ in range(self.lists):
            value = [value]
        return value


@dataclass(frozen=True)
class ImageFeatures:
    tables: list[Tensor]
    """Each is (vectors, width). The first holds what takes the placeholders' places."""
    output_class: Any
    fields: Mapping[str, Any]
    """The output's fields, with a `_Table` where each table stood."""

    @classmethod
    def of(cls, output: Any, vectors: int) -> "ImageFeatures":
        """Take apart what `get_image_features` returned for one image that has so many places in its prompt."""
        if (made := len(_joined(output[_VECTORS]))) != vectors:
            raise RunError(
                f"The vision tower made {made} vectors of an image that has {vectors} places in its prompt. "
                "Take the settings that change an image's size out of model.vision.processor."
            )
        names = [_VECTORS, *(name for name in output if name not in (_VECTORS, *_UNREAD))]
        tables: list[Tensor] = []
        fields = {name: _taken_apart(output[name], vectors, tables) for name in names}
        return cls(tables, type(output), fields)

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in self.tables)

    def output_with(self, tables: Sequence[Tensor]) -> Any:
        """Return an output of the same form that holds other tables, as if they were those of one image."""
        remaining = iter(tables)
        return self.output_class(**{name: _put_together(form, remaining) for name, form in self.fields.items()})


def _joined(value: Any) -> Tensor:
    return value.flatten(0, -2) if isinstance(value, Tensor) else torch.cat([_joined(part) for part in value])


def _rows(value: Any) -> int:
    if isinstance(value, Tensor):
        return value.shape[:-1].numel() if value.ndim > 1 else 0
    return sum(map(_rows, value)) if isinstance(value, list | tuple) else 0


def _taken_apart(value: Any, vectors: int, tables: list[Tensor]) -> Any:
    """Append the value's tables to `tables`, and return its form. What has no row for each vector becomes None."""
    if _rows(value) != vectors:
        return [_taken_apart(part, vectors, tables) for part in value] if isinstance(value, list | tuple) else None
    tables.append(_joined(value))
    lists = 0
    while not isinstance(value, Tensor):
        value, lists = value[0], lists + 1
    return _Table(lists, value.ndim)


def _put_together(form: Any, tables: Iterator[Tensor]) -> Any:
    if isinstance(form, list):
        return [_put_together(part, tables) for part in form]
    return None if form is None else form.wrapped(next(tables))
