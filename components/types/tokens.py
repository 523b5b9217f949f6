"""The arrays in which an episode keeps its tokens, and the sequences that a model is given."""

from __future__ import annotations

import itertools
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from components.types.routes import Routes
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
            if getattr(values, "typecode", None) != self.typecode:
                values = array(self.typecode, values)
            return TokenArray(self.typecode, array.__add__(self, values) if self else values)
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

    def __repr__(self) -> str:
        return repr(self.tolist())

    def __deepcopy__(self, memo: Any) -> TokenArray:
        return self

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """A checkpoint names this class, and `torch.load` builds it without running any other code."""
        return TokenArray, (self.typecode, self.tobytes() or [])


@dataclass(frozen=True, slots=True, eq=False)
class RunLengthArray:
    """A number for each token that seldom changes from one token to the next, in run-length encoding.

    Like a `TokenArray`, it reads like a list and is never changed. `np.asarray` expands it.
    """

    values: TokenArray
    counts: TokenArray
    """How many tokens in a row have each of the values."""

    @classmethod
    def of_integers(cls) -> RunLengthArray:
        return cls(TokenArray("i"), TokenArray("i"))

    @classmethod
    def of_floats(cls) -> RunLengthArray:
        return cls(TokenArray("f"), TokenArray("i"))

    def followed_by_run(self, value: float, count: int) -> RunLengthArray:
        return RunLengthArray(self.values.followed_by([value]), self.counts.followed_by([count]))

    def followed_by(self, values: Any) -> RunLengthArray:
        import numpy as np

        values = np.asarray(values)
        if not len(values):
            return self
        starts = [0, *((values[1:] != values[:-1]).nonzero()[0] + 1).tolist()]
        counts = [end - start for start, end in itertools.pairwise([*starts, len(values)])]
        return RunLengthArray(self.values.followed_by(values[starts]), self.counts.followed_by(counts))

    def first(self, count: int) -> RunLengthArray:
        if count >= len(self):
            return self
        return RunLengthArray(self.values.first(0), self.counts.first(0)).followed_by(self.__array__()[:count])

    def to_plain(self) -> tuple[TokenArray, TokenArray]:
        return self.values, self.counts

    @classmethod
    def from_plain(cls, plain: Any, typecode: str) -> RunLengthArray:
        """From the result of `to_plain`, or from an entry for each token, as release 0.1.0 saved it."""
        if isinstance(plain, tuple):
            return cls(*plain)
        return cls(TokenArray(typecode), TokenArray("i")).followed_by(plain)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        import numpy as np

        return np.asarray(self.values, dtype).repeat(np.asarray(self.counts))

    def __len__(self) -> int:
        return sum(self.counts)

    def __getitem__(self, index: Any) -> Any:
        return self.__array__()[index].tolist()

    def __iter__(self) -> Iterator[Any]:
        return iter(self[:])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | RunLengthArray) and list(self) == list(other)


@dataclass(frozen=True, slots=True)
class Supports:
    """For each sampled token, the tokens that top-p or top-k had kept. The trainer normalises over the same ones."""

    counts: TokenArray = field(default_factory=TokenArray.of_integers)
    """For each sampled token, how many were kept. 0 stands for the whole vocabulary."""
    tokens: TokenArray = field(default_factory=TokenArray.of_integers)
    """The kept tokens, of one sampled token after another."""

    @classmethod
    def of(cls, kept: Iterable[Sequence[int]]) -> Supports:
        rows = list(kept)
        return cls(TokenArray.of_integers(map(len, rows)), TokenArray.of_integers(each for row in rows for each in row))

    def followed_by(self, other: Supports) -> Supports:
        return Supports(self.counts.followed_by(other.counts), self.tokens.followed_by(other.tokens))

    def between(self, start: int, end: int) -> Supports:
        """Of the sampled tokens `start:end`. Those of which it knows nothing had the whole vocabulary."""
        counts, first = self.counts[start:end], sum(self.counts[:start])
        padded = TokenArray.of_integers(counts + [0] * (end - start - len(counts)))
        return Supports(padded, TokenArray.of_integers(self.tokens[first : first + sum(counts)]))


@dataclass(frozen=True, slots=True)
class TokenSequence:
    """One row of a forward pass: its tokens, and which of them the model has to predict."""

    tokens: np.ndarray
    spans: Sequence[tuple[int, int]]
    """The start and the end of each run of tokens that is predicted."""
    temperatures: np.ndarray
    """The sampling temperature of each token that is predicted."""
    images: tuple[ImageSource, ...] = ()
    routes: Routes | None = None
    """For routing replay, the experts that its first tokens went to in the sampler."""
    supports: Supports | None = None
    """Of the tokens that are predicted, where they were not drawn from the whole vocabulary."""

    def routed_alike(self, other: TokenSequence) -> int:
        """Return for how many tokens at most this sequence and the other may count as one prefix."""
        if not (self.routes and other.routes):
            return 0 if self.routes or other.routes else len(self.tokens)
        own, theirs = self.routes.array, other.routes.array
        known = min(len(own), len(theirs))
        differs = (own[:known] != theirs[:known]).any(axis=(1, 2))
        return int(differs.argmax()) if differs.any() else known

    @property
    def positions(self) -> np.ndarray:
        """The positions of the tokens that are predicted."""
        import numpy as np

        return np.concatenate([np.arange(0), *(np.arange(start, end) for start, end in self.spans)])
