"""What one choice suggests for other keys, in a comment of its file: `# suggests: data=code`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from orchestrator.config.overrides import key_of

Groups = Mapping[str, Mapping[str, Path]]


def suggested_by(file: Path) -> list[str]:
    found = re.search(r"^# suggests: (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
    return found[1].split() if found else []


def suggestions(overrides: Sequence[str], groups: Groups) -> list[tuple[str, str, bool]]:
    """Each suggestion, the choice that makes it, and whether it is taken.

    What was typed wins, and so does the algorithm's own choice for one of its slots.
    """
    settled = {key_of(word).replace("/", ".") for word in overrides}
    settled |= {"model"} if "model.path" in settled else set()  # A preset's learning rate is for its own model.
    for preset in (file for word in overrides if key_of(word) == "algo" for _, file in _files(word, groups)):
        settled |= {f"algo.{slot}" for slot in re.findall(r"override (\w+):", preset.read_text(encoding="utf-8"))}
    found, waiting = [], list(overrides)
    while waiting:
        for name, file in _files(waiting.pop(0), groups):
            keys = {word: key_of(word).replace("/", ".") for word in suggested_by(file)}
            # A key goes with its group: a number for one choice is not meant for another.
            refused = {key for key in keys.values() if key in settled}
            for word, key in keys.items():
                taken = not any(key == other or key.startswith(f"{other}.") for other in refused)
                found.append((word, name, taken))
                waiting += [word] if taken else []
            settled |= set(keys.values())
    return found


def _files(override: str, groups: Groups) -> list[tuple[str, Path]]:
    group, _, names = override.partition("=")
    known = groups.get(group, {})
    return [(name, known[name]) for name in map(str.strip, names.strip("[]").split(",")) if name in known]
