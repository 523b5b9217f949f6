import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest


@pytest.fixture
def write(tmp_path: Path) -> Callable[[str, Any], str]:
    """Saves bytes, text, or a list of rows as JSON Lines, and returns the path."""

    def save(name: str, content: Any) -> str:
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return save


@pytest.fixture
def gsm8k() -> Path:
    folder = os.environ.get("BATON_TEST_DATA")
    if not folder or not Path(folder, "gsm8k").is_dir():
        pytest.skip("set BATON_TEST_DATA to a folder that holds gsm8k/train.jsonl and gsm8k/test.jsonl")
    return Path(folder, "gsm8k")
