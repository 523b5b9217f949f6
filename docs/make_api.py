"""Writes `api.md` from the docstrings of `baton`'s public names: `make catalogue`."""

import functools
from collections.abc import Iterator
from pathlib import Path

import griffe

import baton

PAGE = Path(__file__).with_name("api.md")
_OPENING = """# API reference

Made from the docstrings by `make catalogue`. Every name here is imported from `baton`. [Baton from Python](python.md)
and [Extending](extending.md) show them in use, and the [catalogue](catalogue.md) has the built-in methods.
A member that no other page shows may change between releases.
"""
_SECTIONS = {
    "Running": ("orchestrator",),
    "Tasks, episodes and scores": tuple(f"components.types.{name}" for name in ("task", "episode", "turns", "score")),
    "Data and curricula": ("components.data", "components.curricula", "components.guidance"),
    "Rewards, shapers and filters": ("components.rewards", "components.shapers", "components.filters"),
    "Environments and tools": ("components.envs", "components.tools"),
    "Rollouts and further models": ("components.rollouts", "components.models", "components.types.batch"),
    "What a method needs": ("components.types.needs", "components.utils"),
    "Engines": ("components.engines",),
    "Errors and state": ("components.errors", "components.types"),
    "Algorithms": ("components",),
}
"""Each name is in the first section that lists the beginning of its module's name."""


def page() -> str:
    sections: dict[str, list[str]] = {title: [] for title in _SECTIONS}
    for name in sorted(baton.__all__, key=lambda name: (name[0].isupper(), name)):
        if module := getattr(getattr(baton, name), "__module__", None):
            title = next(title for title, starts in _SECTIONS.items() if module.startswith(starts))
            sections[title] += _entry(_source_of(module)[name])
    return "\n".join([_OPENING, *(line for title, own in sections.items() for line in (f"## {title}\n", *own))])


@functools.cache
def _source_of(module: str) -> griffe.Module:
    file = Path(__file__).parents[1].joinpath(*module.split("."))
    file = file / "__init__.py" if file.is_dir() else file.with_suffix(".py")
    return griffe.visit(file.stem, file, file.read_text(encoding="utf-8"))


def _entry(found: griffe.Class | griffe.Function) -> Iterator[str]:
    yield f"### {found.name}\n"
    if isinstance(found, griffe.Function):
        yield f"`{_signature(found)}`\n"
    if found.docstring:
        yield from _sections(found.docstring)
    members = [each for each in found.members.values() if not each.is_alias and _is_public(each)]
    for member in members:
        said = " ".join(member.docstring.value.partition("```")[0].split()) if member.docstring else ""
        must = " (abstract)" * ("abstractmethod" in member.labels)
        yield f"- `{_signature(member)}`{must}{f': {said}' if said else ''}"
    if members:
        yield ""


def _sections(docstring: griffe.Docstring) -> Iterator[str]:
    for section in docstring.parse("google", warnings=False):
        if isinstance(section, griffe.DocstringSectionText):
            yield f"{section.value}\n"
            continue
        for item in section.value:
            subject = f"Raises `{item.annotation}`" if isinstance(item, griffe.DocstringRaise) else f"`{item.name}`"
            yield f"- {subject}: {' '.join(item.description.split())}"
        yield ""


def _is_public(member: griffe.Object) -> bool:
    return member.name == "__call__" or not member.name.startswith("_")


def _signature(member: griffe.Object) -> str:
    if not isinstance(member, griffe.Function):
        annotation = getattr(member, "annotation", None)
        return f"{member.name}: {annotation}" if annotation else member.name
    return member.signature().replace("(self, ", "(").replace("(self)", "()")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
