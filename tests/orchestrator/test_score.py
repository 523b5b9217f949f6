"""The `score` command, and every shipped reward and verifier through it."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from components.errors import ConfigError, DataError
from components.utils.processes import CODE_ROOT
from orchestrator.commands.score import main

ROWS = [("1/2", r"So \boxed{0.5}"), ("42", "17 + 25 = 42"), ("7", "3 or 7")]


@pytest.fixture
def file(tmp_path: Path) -> Path:
    path = tmp_path / "responses.jsonl"
    path.write_text("".join(json.dumps({"answer": answer, "response": text}) + "\n" for answer, text in ROWS))
    return path


def column(output: str, name: str) -> list[Any]:
    return [json.loads(line)[name] for line in output.splitlines()]


@pytest.mark.parametrize(
    ("overrides", "rewards", "correct"),
    [
        ([], [1, 1, 0], [True, True, False]),
        (["reward.accept=boxed"], [1, 0, 0], [True, False, False]),
        (["reward=exact"], [0, 0, 0], [False, False, False]),
        (["reward=exact", "verifier=math"], [0, 0, 0], [True, True, False]),
        (["reward=format", "verifier=none"], [1, 0, 0], [None, None, None]),
        (["reward=format", "reward.pattern='= \\d+$'", "verifier=exact"], [0, 1, 0], [False, False, False]),
        (["reward=random", "reward.probability=1"], [1, 1, 1], [True, True, False]),
        (["reward=sum", "reward.weights.format=0.25"], [1.25, 1, 0], [True, True, False]),
        (["reward=sum", "reward.parts.math=null"], [0.1, 0, 0], [True, True, False]),
    ],
)
def test_each_row_gets_a_line(
    file: Path, capsys: pytest.CaptureFixture[str], overrides: list[str], rewards: list[float], correct: list[bool]
) -> None:
    assert main([str(file), *overrides]) == 0
    output = capsys.readouterr()
    assert (column(output.out, "reward"), column(output.out, "correct")) == (rewards, correct)
    assert output.err.startswith("3 of 3 rows scored")


def test_a_users_function_is_scored_from_their_folder_without_torch(file: Path) -> None:
    file.with_name("mine.py").write_text(
        "import sys\n"
        "def length(response, scale):\n"
        "    print('noise')\n"
        "    assert not {'torch', 'sympy'} & set(sys.modules) and 'or' not in response\n"
        "    return scale * len(response)\n"
    )
    overrides = ["reward=custom", "reward._target_=mine.length", "reward.scale=2"]
    command = [sys.executable, str(CODE_ROOT / "run.py"), "score", file.name, *overrides]
    result = subprocess.run(command, cwd=file.parent, capture_output=True, text=True)
    assert column(result.stdout, "reward") == [28, 24, None]
    assert column(result.stdout, "failure") == [None, None, "error"]
    assert "Scorer errors: 1" in result.stderr and "mine.py, line 4" in result.stderr
    assert result.returncode == 1


def test_a_bad_reference_is_named_by_file_and_line(file: Path) -> None:
    file.write_text(file.read_text() + json.dumps({"answer": r"\frac{1}{", "response": "1"}))
    with pytest.raises(DataError, match=r"responses\.jsonl, line 4"):
        main([str(file)])


def test_a_mistyped_key_is_corrected(file: Path) -> None:
    with pytest.raises(ConfigError, match=r"Did you mean reward\.timeout"):
        main([str(file), "reward.timout=3"])
