"""Finds the settings that differ between runs, and a short, unambiguous label for each combination of them."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from os.path import commonpath
from pathlib import PurePath
from typing import Any

from orchestrator.reports.runs import TRAINED, Run

Settings = Mapping[str, str]
"""Each setting's value as text, which can be compared and hashed whatever its type was."""

_IRRELEVANT_KEYS = (
    *("seed", "run_dir", "sweep", "hydra", "tracking", "checkpoint", "log", "guard", "fast_path"),
    *("logger", "user_keys"),
    *("hardware", "batch.max_tokens", "eval.every", "eval.test"),
    *("engine.max_sequences", "engine.cache_tokens", "model.gradient_checkpointing"),
    *("engine.gpu_share", "engine.tensor_parallel", "engine.servers", "engine.urls"),
    *("engine.transfer", "engine.weights_dir", "engine.timeout"),
)
"""The keys that cannot change a result beyond rounding: bookkeeping, memory use and where a job runs."""
_IRRELEVANT_ENDINGS = (".workers", "judge.concurrency", "judge.retries", "judge.timeout", "judge.cache_dir")
_RELEVANT_KEYS = ("hardware.precision",)
_LONGEST_LABEL = 3
"""The most settings in a label. Those that were typed or that tell runs apart are kept beyond this limit."""


def is_under(key: str, prefixes: Iterable[str]) -> bool:
    return any(key == prefix or key.startswith(f"{prefix}.") for prefix in prefixes)


def as_text(value: Any) -> str:
    """Returns a value as it would be typed on the command line, so that 1.0 and 1 are the same setting."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list):
        return f"[{','.join(map(as_text, value))}]"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def differing_settings(runs: Sequence[Run], ignored: Collection[str] = ()) -> list[Settings]:
    """Returns, for each run, the settings that can affect the result and are not the same in all runs."""
    keys = []
    for key in dict.fromkeys(key for run in runs for key in run.config):
        if is_under(key, ignored) or _is_irrelevant(key):
            continue
        values = [run.config.get(key, ...) for run in runs]
        # A key such as `data.seed: ${seed}` is the seed under another name.
        seeds = ((run.seed, run.config.get("seed"), ...) for run in runs)
        follows_seed = "seed" in key and all(value in own for value, own in zip(values, seeds, strict=True))
        if not follows_seed and any(value != values[0] for value in values):
            keys.append(key)
    return [{key: as_text(run.config[key]) for key in keys if key in run.config} for run in runs]


def group_by_settings(runs: Sequence[Run], ignored: Collection[str] = ()) -> dict[str, list[Run]]:
    """Groups the runs by label. Runs with the same label differ only in their seed or in ignored keys."""
    groups: dict[tuple[tuple[str, str], ...], list[Run]] = defaultdict(list)
    for run, settings in zip(runs, differing_settings(runs, ignored), strict=True):
        groups[tuple(settings.items())].append(run)
    examples = [max(group, key=lambda run: bool(run.record.get("choices"))) for group in groups.values()]
    labels = (
        _labels(examples, [dict(key) for key in groups]) if len(groups) > 1 else [_lone_label(examples[0], ignored)]
    )
    return dict(zip(labels, groups.values(), strict=True))


def _labels(runs: Sequence[Run], settings: Sequence[Settings]) -> list[str]:
    """Returns a label for each of the distinct `settings`. `runs` holds one example run for each."""
    keys = list(dict.fromkeys(key for held in settings for key in held))
    typed = {key for run in runs for key in _typed(run)}
    choices = _differing_choices(runs, keys, typed)
    columns: dict[str, list[str | None]] = {key: [held.get(key) for held in settings] for key in keys}
    # A key that is also a group's name, such as `shaper` left empty, is told by the choice.
    candidates = choices | {key: column for key, column in columns.items() if key not in choices}
    chosen: dict[str, list[str | None]] = {}
    for name in sorted(candidates, key=lambda name: name not in typed):
        follows = _count_distinct([*chosen.values(), candidates[name]]) == _count_distinct(chosen.values())
        from_preset = name in choices or is_under(name, [group.replace("/", ".") for group in chosen])
        from_preset = from_preset or bool(typed & chosen.keys() & choices.keys())
        if name in typed or not follows or (not from_preset and len(chosen) < _LONGEST_LABEL):
            chosen[name] = candidates[name]
    parts = {name: _shortened(chosen[name]) for name in candidates if name in chosen}
    labels = [
        " ".join(f"{name}={column[index]}" for name, column in parts.items() if column[index] is not None) or "default"
        for index in range(len(runs))
    ]
    # Values that hold spaces and equals signs can spell another's label.
    return [label if labels.count(label) == 1 else f"{label} ({index + 1})" for index, label in enumerate(labels)]


def _differing_choices(runs: Sequence[Run], keys: Sequence[str], typed: set[str]) -> dict[str, list[str | None]]:
    """Returns each run's choice for the config groups whose choices differ and explain some differing key."""
    recorded = [run.record.get("choices") or {} for run in runs]
    if not all(recorded):
        return {}
    columns: dict[str, list[str | None]] = {}
    for group in sorted(dict.fromkeys(name for held in recorded for name in held), key=lambda name: name.count("/")):
        column = [None if held.get(group) is None else as_text(held[group]) for held in recorded]
        has_keys = any(is_under(key, [group.replace("/", ".")]) for key in keys)
        if len(set(column)) > 1 and (has_keys or (group in typed and group != "data" and not _is_irrelevant(group))):
            columns[group] = column
    return columns


def _lone_label(run: Run, ignored: Collection[str]) -> str:
    """Names the only variant by its swept settings, or else by its main config choices."""
    swept = {key.lstrip("+~"): value for key, value in (run.record.get("swept") or {}).items()}
    choices = run.record.get("choices") or {}
    main = ("model",) if run.is_evaluation else ("algo", "reward", "model")
    parts = {key: value for key, value in swept.items() if not is_under(key, [*_IRRELEVANT_KEYS, *ignored])}
    parts = parts or {group: choices[group] for group in main if choices.get(group)}
    return " ".join(f"{key}={_brief(as_text(value))}" for key, value in parts.items()) or "default"


def _is_irrelevant(key: str) -> bool:
    key = key.removeprefix(TRAINED)
    return (is_under(key, _IRRELEVANT_KEYS) or key.endswith(_IRRELEVANT_ENDINGS)) and key not in _RELEVANT_KEYS


def _typed(run: Run) -> list[str]:
    typed = [override.partition("=")[0] for override in run.record.get("overrides") or []]
    return [key.lstrip("+~") for key in (*typed, *(run.record.get("swept") or {}))]


def _count_distinct(columns: Iterable[Sequence[str | None]]) -> int:
    return len(set(zip(*columns, strict=True))) or 1


def _shortened(column: list[str | None]) -> list[str | None]:
    """Rounds long numbers and strips the common prefix of paths, unless two values would then look alike."""
    folders = [PurePath(text).parent for text in column if text and text.startswith("/")]
    start = f"{commonpath(folders)}/" if folders else ""
    brief = [None if text is None else _brief(text.removeprefix(start)) for text in column]
    return brief if len(set(brief)) == len(set(column)) else column


def _brief(text: str) -> str:
    try:
        return f"{float(text):.3g}" if len(text) > 8 and "." in text else text
    except ValueError:
        return text
