"""What a release promises, as one line each: whatever it offers that its user docs show as well."""

import contextlib
import dataclasses
import inspect
import io
import pkgutil
import re
import tempfile
from pathlib import Path

import yaml

import baton
from components.utils.processes import CODE_ROOT
from orchestrator.commands import COMMANDS
from orchestrator.commands._arguments import choices
from orchestrator.config import catalogue
from orchestrator.config.compose import compose
from orchestrator.config.targets import accepted_keys
from orchestrator.keys import flatten
from tests.runs import command, train

_NOT_FOR_USERS = ("api.md", "architecture.md", "contributing.md")
_RUN_WITH_MANY_METRICS = (
    *("algo=ppo", "algo.beta=0.1", "watch=exact", "filter=[mask_truncated]", "steps=2", "checkpoint.every=1"),
    *("eval.samples=2", "eval.kl=true", "eval.test=true"),
)


def offered():
    """All that this code has, whether or not the docs show it."""
    return {*_commands(), *_config(), *_keys_of_choices(), *_metrics_and_files(), *_python()}


def promised():
    """`--help`, `list` and `--cfg job` are docs too. A Python name, a metric or a file has to stand in the manual."""
    pages = [
        page for page in (CODE_ROOT / "README.md", *CODE_ROOT.glob("docs/*.md")) if page.name not in _NOT_FOR_USERS
    ]
    quoted = re.findall(r"```.*?```|`[^`\n]+`", "\n".join(page.read_text() for page in pages), re.DOTALL)
    words = {word for text in quoted for word in (*re.findall(r"\w+", text), *re.findall(r"[\w./]+", text))}
    in_manual = {
        "metric": lambda name: name in words,
        "file": lambda name: name in words,
        "python": lambda name: words.issuperset(re.findall(r"\w+", name)[1:]),
    }
    return {line for line in offered() if in_manual.get(line.split()[0], bool)(line.split()[1])}


def targets():
    """The `_target_`s that a stored config may name. They are not promised, but a moved one needs a migration."""
    texts = (file.read_text(encoding="utf-8") for file in catalogue.shipped("conf").rglob("*.yaml"))
    return {name for text in texts for name in re.findall(r"_target_: ((?:components|orchestrator)\.[\w.]+)", text)}


def _commands():
    for name in ("train", *COMMANDS):
        with contextlib.redirect_stdout(io.StringIO()) as shown:
            command(name, "--help")
        listed = re.findall(r"^  -.*?(?:  |$)", shown.getvalue().partition("\noptions:")[2], re.MULTILINE)
        yield from (f"command {name} {flag}" for flag in re.findall(r"(?<=\s)--?[a-z][\w-]*", " ".join(listed)))


def _config():
    yield from (f"choice {group}={name}" for group, names in choices([]).items() for name in names)
    for words in ([], ["hardware=slurm"]):
        yield from (f"key {key}" for key, _ in flatten(compose(words).config) if not key.endswith("_target_"))


def _keys_of_choices():
    """The keys that a choice's own file shows, as long as its class takes them."""
    for group, files in catalogue.groups().items():
        for name, file in files.items():
            content = yaml.safe_load(file.read_bytes()) or {}
            nodes = [node for node in (content, *content.values()) if isinstance(node, dict)]
            node = next((node for node in nodes if str(node.get("_target_")).startswith("components.")), None)
            if node:
                accepted = accepted_keys(pkgutil.resolve_name(node["_target_"]))
                yield from (f"key {group}={name} {key}" for key in node if key in accepted)


def _metrics_and_files():
    """Those that a small run writes, and those of rarer settings, which the source spells out."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        run = train(Path(scratch, "run"), *_RUN_WITH_MANY_METRICS)
        yield from (f"metric {name}" for line in run.metrics() for name in line)
        yield from (f"file {path.name}" for path in run.path.rglob("*") if path.is_file())
    for package in ("components", "orchestrator"):
        for text in (file.read_text(encoding="utf-8") for file in (CODE_ROOT / package).rglob("*.py")):
            yield from (f"metric {name}" for name in re.findall(r'"([a-z_]+/[a-z_0-9]+)"', text))
            yield from (f"file {name}" for name in re.findall(r'"(\w+\.(?:jsonl?|yaml|txt|html|csv|tex))"', text))


def _python():
    for name in baton.__all__:
        yield f"python {name}"
        value = getattr(baton, name)
        ours = [each for each in getattr(value, "__mro__", ()) if each.__module__.startswith("components.")]
        members = {member: item for each in reversed(ours) for member, item in vars(each).items()}
        members |= {field.name: None for field in dataclasses.fields(value)} if dataclasses.is_dataclass(value) else {}
        for member, item in members.items():
            if not member.startswith("_"):
                yield f"python {name}.{member}"
                arguments = accepted_keys(item) if inspect.isfunction(item) else ()
                yield from (f"python {name}.{member}({key})" for key in arguments if key != "self")
