import dataclasses
import importlib
import subprocess
import sys
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from components.data.hub import Hub
from components.errors import ConfigError, DataError

ROOT = Path(__file__).parents[3]


def preset(name: str) -> tuple[Any, dict[str, Any]]:
    keys = yaml.safe_load((ROOT / f"conf/data/{name}.yaml").read_text())["data"]
    module, _, source = keys.pop("_target_").rpartition(".")
    return getattr(importlib.import_module(module), source), keys


@pytest.fixture
def offline(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")


def local_copy(folder: Path, name: str, splits: dict[str, list[dict[str, Any]]]) -> Hub:
    """A preset, pointed at a folder that is laid out like its repository."""
    _, keys = preset(name)
    folder /= "repository"
    folder.mkdir()
    for split, rows in splits.items():
        pq.write_table(pa.Table.from_pylist(rows), folder / f"{split}.parquet")
    files = [{"split": split, "path": f"{split}.parquet"} for split in splits]
    card = {"configs": [{"config_name": keys["subset"] or "default", "data_files": files}]}
    (folder / "README.md").write_text(f"---\n{yaml.safe_dump(card)}---\n")
    return Hub(**{**keys, "name": str(folder)})


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "conf/data").glob("*.yaml")))
def test_a_preset_lists_every_argument(name: str) -> None:
    source, keys = preset(name)
    assert set(keys) == {field.name for field in dataclasses.fields(source)}


def test_constructing_imports_no_heavy_library() -> None:
    script = (
        "import sys; from components.data import arithmetic, file, hub, responses, toy\n"
        "arithmetic.Arithmetic(), toy.Toy(), hub.Hub('a/b'), file.File('pyproject.toml')\n"
        "print({'torch', 'datasets', 'pyarrow', 'pandas', 'openpyxl', 'hydra', 'orchestrator'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).strip() == "set()"


@pytest.mark.usefixtures("offline")
def test_gsm8k_keeps_its_test_split_and_holds_out_validation(tmp_path: Path) -> None:
    rows = [{"question": f"Twice {n}?", "answer": f"{n}*2\n#### {2 * n}"} for n in range(31)]
    source = local_copy(tmp_path, "gsm8k", {"train": rows[:30], "test": rows[30:]})
    splits = source.load()
    assert (len(splits.train), len(splits.validation)) == (27, 3)
    assert [(task.answer, task.solution) for task in splits.test] == [("60", "30*2\n#### 60")]
    with pytest.raises(DataError, match=r"no split 'tests'\. Did you mean test"):
        dataclasses.replace(source, test_split="tests").load()
    with pytest.raises(DataError, match=r"main.*data\.subset"):
        dataclasses.replace(source, subset="mian").load()


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize(("name", "split"), [("math500", "test"), ("aime", "train")])
def test_evaluation_sets_go_wholly_into_test(tmp_path: Path, name: str, split: str) -> None:
    row = {"problem": "Q", "solution": r"\boxed{25}", "answer": "025"}
    splits = local_copy(tmp_path, name, {split: [row]}).load()
    assert (splits.train, splits.validation) == ([], [])
    assert [(task.answer, task.solution) for task in splits.test] == [("025", r"\boxed{25}")]
    assert "for evaluation only" in splits.notes[0]


@pytest.mark.usefixtures("offline")
def test_dapo_keeps_its_answer_under_solution(tmp_path: Path) -> None:
    row = {"prompt": "Q", "solution": "34", "source_prompt": [{"role": "user", "content": "Solve Q"}]}
    (task,) = local_copy(tmp_path, "dapo_math_17k", {"train": [row]}).load().train
    assert (task.answer, task.solution) == ("34", None)
    assert task.prompt == "Q\n\nReason step by step, and put your final answer in \\boxed{}."


@pytest.mark.usefixtures("offline")
def test_an_unreachable_hub_says_what_to_do() -> None:
    with pytest.raises(DataError, match=r"openai/gsm8k could not be downloaded.*data=file"):
        Hub("openai/gsm8k", "main").load()


def test_one_split_cannot_serve_twice() -> None:
    with pytest.raises(ConfigError, match="must differ"):
        Hub("a/b", test_split="train")
