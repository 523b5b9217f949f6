"""Formats numbers, labels and lists for the sentences of a report."""

from collections.abc import Iterable


def number(value: float) -> str:
    """Formats a number with three decimals below 10, and with fewer as it grows."""
    size = abs(value)
    if size >= 1e6 or 0 < size < 5e-4:
        return "0.000" if size < 1e-12 else f"{value:.3g}"
    return f"{value:.3f}" if size < 10 else f"{value:.1f}" if size < 100 else f"{value:,.0f}"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def quoted(label: str) -> str:
    """Puts quotes around a label of several settings, which would otherwise run into the sentence around it."""
    return f'"{label}"' if " " in label else label


def listed(items: Iterable[str], most: int = 4) -> str:
    """Joins items as in `a, b and 7 more`."""
    names = list(items)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
