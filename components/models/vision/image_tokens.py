"""How an image stands among token ids: each of its vectors is a negative id, made of its content and its number.

So whatever compares tokens (shared prefixes, slots, caches) tells two images apart, and a placeholder token that the
policy samples is just another word.
"""

from collections.abc import Iterable, Sequence

from components.types import ImageSource
from components.utils.seeds import derive_seed

_NUMBER_BITS, _KEY_BITS = 18, 44
_NUMBERS = 1 << _NUMBER_BITS


def image_tokens(image: ImageSource, count: int) -> range:
    first = first_token(image)
    return range(first, first + count)


def first_token(image: ImageSource) -> int:
    return -(derive_seed(image.id) % (1 << _KEY_BITS) + 1) * _NUMBERS


def by_first_token(images: Iterable[ImageSource]) -> dict[int, ImageSource]:
    return {first_token(image): image for image in set(images)}


def number_in_image(token: int) -> int:
    return token % _NUMBERS


def image_starts(tokens: Sequence[int]) -> list[int]:
    return [place for place, token in enumerate(tokens) if token < 0 and not token % _NUMBERS]
