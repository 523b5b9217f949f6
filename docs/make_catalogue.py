"""Writes `catalogue.md` from the presets' files and their classes' docstrings: `make catalogue`."""

import inspect
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from orchestrator.config import catalogue
from orchestrator.config.compose import compose
from orchestrator.config.suggestions import suggested_by
from orchestrator.config.targets import locate

PAGE = Path(__file__).with_name("catalogue.md")
_OPENING = """# Catalogue

Made from `conf/` by `make catalogue`. [Algorithms](algorithms.md) explains the slots and the notation.

For rewards, shapers, curricula and rollouts, R is a reward, c correctness, L a response's tokens, p a group's pass rate
and G its size.

A preset lists what it changes in `grpo`. Batch sizes and learning rates are the model's, not the paper's. Every formula
is tested against values worked by hand; "checked" names what it was compared with besides.
"""
_SLOTS = ("advantage", "modifiers", "loss", "token_weights", "regularisers", "aggregation", "kl", "kl_control")
_MORE = ("algo/reference", "algo/critic", "algo/value_loss")
_METHODS = {"reward": "Rewards", "shaper": "Shapers", "filter": "Filters", "curriculum": "Curricula"}
_METHODS |= {
    "guidance": "Guidance",
    "rollout": "Rollout strategies",
    "env": "Environments",
    "decoder": "Guided decoders",
}
_USUAL = {"beta": 0, "kl_in": "loss", "restarts_optimiser": False}


def page() -> str:
    groups = catalogue.groups()
    plain = _parts(groups, "grpo")
    lines = [_OPENING, "## Presets\n"]
    for name, file in groups["algo"].items():
        lines += _entry(name, file, [part for part in _parts(groups, name) if name == "grpo" or part not in plain])
    lines.append("## Choices for the slots")
    for group in (*(f"algo/{slot}" for slot in _SLOTS), *_MORE):
        lines += [f"\n| `{group}=` | formula |", "|---|---|"]
        for name, file in groups[group].items():
            caveat = re.search(r" \([^(]*confirmed[^)]*\)$", catalogue.describe(file))
            formula = _formula(_node(name, file)).replace("|", "\\|")
            lines.append(f"| `{name}` | {formula}{caveat[0] if caveat else ''} |")
    lines.append("")
    for group, title in _METHODS.items():
        lines.append(f"## {title}\n")
        for name, file in groups[group].items():
            formula = _formula(node) if (node := _node(name, file))["_target_"] != "???" else ""
            parts = [*filter(None, [formula]), *(f"Suggests `{word}`" for word in suggested_by(group, name, groups))]
            lines += _entry(f"{group}={name}", file, parts)
    lines.append("## Recipes\n")
    for name, file in groups["recipe"].items():
        lines += _entry(f"recipe={name}", file, [f"Stages: {', '.join(yaml.safe_load(file.read_bytes())['stages'])}"])
    return "\n".join(lines).rstrip() + "\n"


def _entry(name: str, file: Path, parts: list[str]) -> list[str]:
    notes = re.findall(r"^# (paper|checked|deviation): (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
    paper, deviations = dict(notes).get("paper"), " ".join(text for kind, text in notes if kind == "deviation")
    sources = [f"Deviations: {deviations or 'none known.'}", f"Checked: {dict(notes)['checked']}."] if paper else []
    about = f"{catalogue.describe(file)}.{f' {paper}.' if paper else ''}"
    return [f"### `{name}`\n", f"{about}\n", *(f"- {part}" for part in [*parts, *sources]), ""]


def _parts(groups: Mapping[str, Mapping[str, Path]], preset: str) -> list[str]:
    composed = compose([f"algo={preset}"])
    algo = composed.config["algo"]
    parts = [
        f"`algo.{key}={_spelled(algo[key])}`"
        for key in ("beta", "kl_in", "restarts_optimiser")
        if algo[key] != _USUAL[key]
    ]
    for slot, name, node in _choices(algo, composed.choices):
        numbers = "".join(
            f", {key} {_spelled(value)}" for key, value in node.items() if key != "_target_" and value is not None
        )
        parts.append(f"{slot} `{name}`{numbers}: {_formula(node)}")
    return parts + [f"suggests `{word}`" for word in suggested_by("algo", preset, groups)]


def _choices(algo: Mapping[str, Any], choices: Mapping[str, str]) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    for slot in (*_SLOTS[:-1], "reference", "shapers", "filters"):
        label = slot.replace("_", " ").removesuffix("s") if slot != "loss" else slot
        if "_target_" in algo[slot]:
            yield label, choices[f"algo/{slot}"], algo[slot]
        else:
            yield from ((label, name, node) for name, node in algo[slot].items())


def _node(name: str, file: Path) -> Mapping[str, Any]:
    content = yaml.safe_load(file.read_text(encoding="utf-8"))
    return content if "_target_" in content else content[name]


def _formula(node: Mapping[str, Any]) -> str:
    return " ".join((_own_doc(locate(node["_target_"], ""))).split())


def _own_doc(kind: Any) -> str:
    """The docstring of a class or of its parent, but never that of the abstract interface."""
    return next((base.__doc__ for base in kind.__mro__[:2] if base.__doc__ and not inspect.isabstract(base)), "")


def _spelled(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
