from pathlib import Path
from typing import Any

import pytest

from orchestrator.reports.comparison import Options, load_comparison
from tests.orchestrator.reports.made_up import CHOICES, RANDOM_REWARD, write_run


def labels(root: Path, *runs: dict[str, Any], ignored: tuple[str, ...] = ()) -> list[str]:
    for index, run in enumerate(runs):
        write_run(root / str(index), 0.9 - index / 10, steps=1, seed=index, **run)
    return [variant.label for variant in load_comparison([root], Options(ignored=ignored)).variants]


def test_a_choice_names_all_the_keys_below_it(tmp_path: Path) -> None:
    assert labels(tmp_path, {}, RANDOM_REWARD) == ["reward=math", "reward=random"]


def test_a_key_is_named_as_it_is_typed(tmp_path: Path) -> None:
    runs = [{"settings": {"optim.lr": lr}} for lr in (1e-5, 3.14159265e-6)]
    assert labels(tmp_path, *runs) == ["optim.lr=1e-05", "optim.lr=3.14e-06"]


@pytest.mark.parametrize("key", ["engine.cache_tokens", "reward.workers", "reward.judge.concurrency"])
def test_a_key_for_memory_or_speed_makes_no_variant(tmp_path: Path, key: str) -> None:
    assert len(labels(tmp_path, {"settings": {key: 1}}, {"settings": {key: 2}})) == 1


def test_paths_lose_the_folders_that_they_share(tmp_path: Path) -> None:
    runs = [{"settings": {"model.path": path}} for path in ("/models/a/best", "/models/b/best", "hub/name")]
    assert labels(tmp_path, *runs) == ["model.path=a/best", "model.path=b/best", "model.path=hub/name"]


def test_close_numbers_keep_their_digits(tmp_path: Path) -> None:
    runs = [{"settings": {"optim.lr": lr}} for lr in (0.12345678, 0.12345679)]
    assert labels(tmp_path, *runs) == ["optim.lr=0.12345678", "optim.lr=0.12345679"]


def test_a_key_that_its_choice_does_not_explain_is_added(tmp_path: Path) -> None:
    rare = RANDOM_REWARD | {"settings": RANDOM_REWARD["settings"] | {"reward.probability": 0.1}}
    assert labels(tmp_path, {}, RANDOM_REWARD, rare) == [
        "reward=math",
        "reward=random reward.probability=0.5",
        "reward=random reward.probability=0.1",
    ]


@pytest.mark.parametrize(
    ("typed", "label"), [([], "algo=dapo"), (["optim.lr=1e-5"], "algo=dapo optim.lr=1e-05")], ids=["preset", "typed"]
)
def test_what_a_preset_brings_along_is_named_only_if_typed(tmp_path: Path, typed: list[str], label: str) -> None:
    grpo = {"choices": CHOICES | {"algo/loss": "clip"}, "settings": {"algo.loss.high": 0.2}, "overrides": ["algo=grpo"]}
    dapo = {
        "choices": CHOICES | {"algo": "dapo", "algo/loss": "wide"},
        "settings": {"algo.loss.high": 0.28, "optim.lr": 1e-5},
        "overrides": ["algo=dapo", *typed],
    }
    assert labels(tmp_path, dapo, grpo)[0] == label


def test_a_confounded_key_of_unknown_origin_is_named(tmp_path: Path) -> None:
    other = RANDOM_REWARD | {"settings": RANDOM_REWARD["settings"] | {"optim.lr": 1e-5}}
    assert labels(tmp_path, {}, other)[1] == "reward=random optim.lr=1e-05"


def test_what_cannot_change_a_result_makes_no_variant(tmp_path: Path) -> None:
    inert = ["checkpoint.every", "log.rollouts", "batch.max_tokens", "hardware.partition", "tracking.uri", "data.seed"]
    first = {"settings": dict.fromkeys(inert, 0) | {"eval.temperature": 1}}
    second = {"settings": dict.fromkeys(inert, 1), "choices": CHOICES | {"hardware": "slurm"}}
    assert labels(tmp_path, first, second) == ["algo=grpo reward=math model=tiny"]


def test_precision_is_a_variant_unless_ignored(tmp_path: Path) -> None:
    runs = [{"settings": {"hardware.precision": precision}} for precision in ("float32", "bfloat16")]
    assert labels(tmp_path / "a", *runs) == ["hardware.precision=float32", "hardware.precision=bfloat16"]
    assert len(labels(tmp_path / "b", *runs, ignored=("hardware.precision",))) == 1


def test_a_run_repeated_from_its_config_joins_its_variant(tmp_path: Path) -> None:
    assert labels(tmp_path, {"choices": {}}, {}, RANDOM_REWARD) == ["reward=math", "reward=random"]
