"""Writes `settings.md` from the comments in `conf/`: `make catalogue`."""

import re
from collections.abc import Iterator
from pathlib import Path

from orchestrator.config import catalogue

PAGE = Path(__file__).with_name("settings.md")
_OPENING = """# Settings

Made from `conf/` by `make catalogue`. A model's or a data set's preset may change a default. The keys of any other
choice are in its own file, and `python run.py --cfg job CHOICES` prints them all.
"""
_PARTS = (
    ("Every run", "config.yaml", ""),
    ("Model", "model/_base.yaml", ""),
    ("Algorithm", "algo/_base.yaml", "algo."),
    ("Hardware", "hardware/_base.yaml", "hardware."),
    ("With `hardware=slurm`", "hardware/slurm.yaml", "hardware."),
)
_LINE = re.compile(r"^(?P<indent> *)(?P<key>[a-z]\w*):(?: (?P<value>[^#\n]*?))?(?: ?# (?P<meaning>.*))?$", re.MULTILINE)


def page() -> str:
    lines = [_OPENING]
    for title, file, prefix in _PARTS:
        rows = _rows((catalogue.shipped("conf") / file).read_text(encoding="utf-8"), prefix)
        lines += [f"## {title}\n", "| key | default | meaning |", "|---|---|---|", *rows, ""]
    return "\n".join(lines)


def _rows(text: str, prefix: str) -> Iterator[str]:
    path: list[str] = []
    for line in _LINE.finditer(text):
        path[len(line["indent"]) // 2 :] = [line["key"]]
        key, value = prefix + ".".join(path), (line["value"] or "").strip()
        if value or line["meaning"]:
            yield (
                f"| `{key}` | `{value}` | {line['meaning'] or ''} |"
                if value
                else f"| **{key}** | | {line['meaning']} |"
            )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
