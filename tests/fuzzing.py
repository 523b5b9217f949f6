"""Seeded fuzzing: any input gives a result or one of Baton's errors, and none hangs."""

import signal
from contextlib import contextmanager

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

quick_and_long = pytest.mark.parametrize("scale", [1, pytest.param(100, marks=pytest.mark.slow)], ids=["quick", "long"])

FLOOD = 200_000
"""Characters. Linear work on so many takes a moment, and quadratic work minutes."""


@contextmanager
def no_hang():
    """Counts this process's own CPU time, so a busy machine does not set it off."""
    before = signal.signal(signal.SIGVTALRM, lambda *unused: pytest.fail("it hangs, or takes quadratic time"))
    signal.setitimer(signal.ITIMER_VIRTUAL, 20)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def fuzz(check, strategy, examples):
    """Prints how many examples ran. None is shrunk, since each step of shrinking a hang would hang."""
    count = 0

    @settings(max_examples=examples, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(strategy)
    def run(value):
        nonlocal count
        count += 1
        with no_hang():
            check(value)

    run()
    print(f"{count} examples")


def fuzz_text(check, pieces, examples):
    """On a grammar's pieces among any characters. In a further twentieth, one or two are repeated to a flood."""
    piece = st.one_of(*[st.sampled_from(pieces)] * 7, st.characters(codec="utf-8"))
    fuzz(check, st.lists(piece, min_size=1, max_size=30).map("".join), examples)
    ends, repeated = (st.lists(piece, min_size=least, max_size=most).map("".join) for least, most in ((0, 4), (1, 2)))
    fuzz(lambda parts: check(flood(*parts)), st.tuples(ends, repeated, ends), max(1, examples // 20))


def words(text):
    return text.split()


def flood(before, piece, after=""):
    return before + piece * (FLOOD // len(piece)) + after


def nested(depth):
    return "[" * depth + "]" * depth


def json_values(names):
    """Mostly made of these keys and texts."""
    text = st.one_of(*[st.sampled_from(names)] * 4, st.text(max_size=3), st.just("\ud800"))
    plain = st.one_of(text, text, st.none(), st.booleans(), st.integers(), st.floats(), st.just(10**400))
    return st.recursive(
        plain, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3), max_leaves=8
    )
