"""Tokens in arrays: as an episode keeps them, and as a model reads them."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from components.types.task import ImageSource

if TYPE_CHECKING:
    import numpy as np


class TokenArray(array):
    """A number for each token, which reads like a list and takes 4 bytes an entry. `np.asarray` views it in place.

    It is never changed, so copies of an episode and snapshots of a run's state share it.
    """

    __slots__ = ()

    @classmethod
    def of_integers(cls, values: Iterable[int] = ()) -> TokenArray:
        return cls("i").followed_by(values)

    @classmethod
    def of_floats(cls, values: Iterable[float] = ()) -> TokenArray:
        return cls("f").followed_by(values)

    def followed_by(self, values: Any) -> TokenArray:
        """A new array with these values at the end. They may be a list, another array or one of NumPy's."""
        if hasattr(values, "dtype"):
            is_alike = values.dtype.char == self.typecode
            values = array(self.typecode, values.tobytes()) if is_alike else values.tolist()
        try:
            return TokenArray(self.typecode, array.__add__(self, array(self.typecode, values)))
        except OverflowError:  # An image's tokens take 8 bytes.
            return TokenArray("q", [*self, *values])

    def first(self, count: int) -> TokenArray:
        return TokenArray(self.typecode, super().__getitem__(slice(count)))

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return found.tolist() if isinstance(index, slice) else found

    def __eq__(self, other: object) -> bool:
        return self.tolist() == other if isinstance(other, list) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __add__(self, other: Any) -> Any:
        return [*self, *other]

    def __radd__(self, other: Any) -> Any:
        return [*other, *self]

    def __repr__(self) -> str:
        return repr(self.tolist())

    def __deepcopy__(self, memo: Any) -> TokenArray:
        return self

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """A checkpoint names this class, and `torch.load` builds it without running any other code."""
        return TokenArray, (self.typecode, self.tobytes() or [])


@dataclass(frozen=True, slots=True)
class TokenSequence:
    """One row of a forward pass: its tokens, and which of them the model has to predict."""

    tokens: np.ndarray
    spans: Sequence[tuple[int, int]]
    """The start and the end of each run of tokens that is predicted."""
    temperatures: np.ndarray
    """Of each token that is predicted."""
    images: tuple[ImageSource, ...] = ()

    @property
    def positions(self) -> np.ndarray:
        """Of the tokens that are predicted."""
        import numpy as np

        return np.concatenate([np.arange(0), *(np.arange(start, end) for start, end in self.spans)])
