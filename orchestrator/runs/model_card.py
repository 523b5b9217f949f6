"""An exported model's `README.md`, from its run: the data, the method, the scores and how to repeat it."""

import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from components.statistics.sampling import Estimate, summarise
from orchestrator.keys import flatten
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import SET_PREFIX, RunFolder
from orchestrator.runs.secrets import without_secrets

_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
_ABSOLUTE_PATH = re.compile(r"""(?<=[=\[,'" ])~?/(?:[^/'",\]]+/)+""")
_NOT_NEEDED = ("run_dir", "tracking.", "logger", "checkpoint.", "hydra.", "sweep")


def model_card(run: RunFolder, step: int, *, is_adapter: bool) -> str:
    """Of the checkpoint after that step. It names no secret, and of the user's files only their names."""
    record, settings = without_secrets(run.record(), dict(flatten(run.config())))
    choices, base = record.get("choices", {}), _without_folders(str(settings["model.path"]))
    about: dict[str, Any] = {"library_name": "peft" if is_adapter else "transformers", "tags": ["baton"]}
    about |= {"base_model": base} if _HUB_ID.fullmatch(base) else {}
    about |= {"datasets": [name]} if _HUB_ID.fullmatch(name := str(settings.get("data.name"))) else {}
    method = ", ".join(
        f"`{group}={choices[group]}`" for group in ("algo", "reward", "env") if choices.get(group, "none") != "none"
    )
    data = " ".join(
        str(each) for each in (choices.get("data"), settings.get("data.name") or settings.get("data.path")) if each
    )
    rank = settings["model.lora.rank"]
    facts = {
        "Base model": f"`{base}`",
        "Data": f"`{_without_folders(data)}`",
        "Method": method,
        "Trained": f"a LoRA adapter of rank {rank}" if rank else "all weights",
        "Steps": f"{step}, each of {settings['batch.prompts']} prompts × {settings['batch.samples']} samples",
        "Learning rate": f"{settings['optim.lr']:g}",
        "Versions": ", ".join(f"{name} {version}" for name, version in record.get("versions", {}).items()),
    }
    parts = [
        f"---\n{yaml.safe_dump(about)}---",
        f"# {base.rpartition('/')[2]}, trained with Baton",
        "\n".join(f"- {name}: {value}" for name, value in facts.items()),
        *_scores(run, step, settings),
        "## Repeating it",
        "Any file or code that this names has to come from the model's author.",
        f"```bash\n{_command(record, settings)}\n```",
    ]
    return "\n\n".join(parts) + "\n"


def _scores(run: RunFolder, step: int, settings: Mapping[str, Any]) -> Iterator[str]:
    stored = set(run.evals())
    if not (splits := [split for split, own in run.evals() if own == step]):
        yield f"This checkpoint, of step {step}, was not evaluated."
        return
    rows = [["data", "tasks", "pass@1 before", "pass@1", "mean reward"], ["---"] * 5]
    for split in splits:
        now = summarise(read_lines(run.eval_file(split, step)))
        before = summarise(read_lines(run.eval_file(split, 0)))["pass_at_1"] if (split, 0) in stored else None
        cells = _cell(before, ".1%"), _cell(now["pass_at_1"], ".1%"), _cell(now["reward"], ".3f")
        rows.append([split.removeprefix(SET_PREFIX), f"{now['problems']:,}", *cells])
    yield "## Scores"
    yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
    yield (
        f"Sampled at temperature {settings['eval.temperature']:g}. In brackets are 95% intervals over tasks. These are "
        "from one seed, and say nothing of how much another would differ."
    )


def _cell(estimate: Estimate | None, form: str) -> str:
    if not estimate:
        return ""
    interval = "" if estimate["low"] is None else f" ({estimate['low']:{form}} to {estimate['high']:{form}})"
    return f"{estimate['value']:{form}}{interval}"


def _command(record: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    """A resume may have raised `steps`, and a sweep chooses the seed."""
    final = {key: f"{key}={settings[key]}" for key in ("steps", "seed")}
    typed = {word.lstrip("+~").partition("=")[0]: word for word in record.get("overrides", ())}
    words = (word for key, word in (typed | final).items() if not key.startswith(_NOT_NEEDED))
    return shlex.join(["baton", *map(_without_folders, words)])


def _without_folders(text: str) -> str:
    return Path(text).name if text.startswith("/") else _ABSOLUTE_PATH.sub("", text)
