"""vLLM only logs that it has left weights unloaded, and then samples from whatever they held before."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from components.utils.notices import notice

_ABOUT_WEIGHTS = re.compile(r"\w+: Failed to load weights|Following weights were not loaded.*")
_LONGEST = 400
_reported: dict[str, None] = {}


def report(lines: Iterable[str]) -> None:
    """Show the user what these lines of vLLM's log say about weights."""
    for line in lines:
        # A rotary embedding has only tables, which vLLM computes itself.
        if (found := _ABOUT_WEIGHTS.search(line)) and "RotaryEmbedding: Failed" not in found[0]:
            _reported[found[0][:_LONGEST]] = None
            notice(f"vLLM says: {found[0][:_LONGEST]}")


def take() -> list[str]:
    """Return the warnings that this process has reported since the last call."""
    reported = list(_reported)
    _reported.clear()
    return reported


@contextmanager
def reported() -> Iterator[None]:
    """Report what an engine in this process logs about weights, whatever level its log has."""
    logger, handler = logging.getLogger("vllm"), _Reporter()
    level = logger.level
    logger.setLevel(min(logger.getEffectiveLevel(), logging.WARNING))
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


class _Reporter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        report([record.getMessage()])
