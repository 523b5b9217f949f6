"""All that a release offers, as one line each: commands, flags, choices, keys, targets and Python names."""

import contextlib
import dataclasses
import enum
import inspect
import io
import pkgutil
import re

import baton
from orchestrator.commands import COMMANDS
from orchestrator.commands._arguments import choices
from orchestrator.config import catalogue
from orchestrator.config.compose import compose
from orchestrator.config.targets import accepted_keys
from orchestrator.keys import flatten
from tests.runs import command


def surface():
    return {*_commands(), *_config(), *_targets(), *_python()}


def _commands():
    for name in ("train", *COMMANDS):
        with contextlib.redirect_stdout(io.StringIO()) as shown:
            command(name, "--help")
        listed = re.findall(r"^  -.*?(?:  |$)", shown.getvalue().partition("\noptions:")[2], re.MULTILINE)
        yield from (f"command {name} {flag}" for flag in re.findall(r"(?<=\s)--?[a-z][\w-]*", " ".join(listed)))


def _config():
    yield from (f"choice {group}={name}" for group, names in choices([]).items() for name in names)
    for words in ([], ["hardware=slurm"]):
        yield from (f"key {key}" for key, _ in flatten(compose(words).config))


def _targets():
    """A run's `config.yaml` names them, and their arguments are the keys of each choice."""
    texts = (file.read_text(encoding="utf-8") for file in catalogue.shipped("conf").rglob("*.yaml"))
    for name in {name for text in texts for name in re.findall(r"_target_: (\w+\.[\w.]+)", text)}:
        if name.startswith(("components.", "orchestrator.")):
            yield from _callable(f"target {name}", pkgutil.resolve_name(name))


def _python():
    for name in baton.__all__:
        yield from _callable(f"python {name}", value := getattr(baton, name))
        ours = [each for each in getattr(value, "__mro__", ()) if each.__module__.startswith("components.")]
        members = {member: item for each in reversed(ours) for member, item in vars(each).items()}
        members |= {field.name: None for field in dataclasses.fields(value)} if dataclasses.is_dataclass(value) else {}
        for member, item in members.items():
            if not member.startswith("_"):
                yield from _callable(f"python {name}.{member}", item)


def _callable(line, value):
    yield line
    is_built = inspect.isclass(value) and inspect.isfunction(value.__init__) and not issubclass(value, enum.Enum)
    if inspect.isfunction(value) or is_built:
        yield from (f"{line}({key})" for key in accepted_keys(value) if key != "self" and not key.startswith("_"))
