"""Today's gradients and metrics are the recorded ones, on one rank and on two."""

import json

import pytest

from tests.gradients import MIXED, changed, config_of, on_two_ranks, update_gradients
from tests.recorded.cases import FILE, RUNS, UPDATES, of_run, of_update

RECORDED = json.loads(FILE.read_text())
QUICK_UPDATES = ("grpo", "ppo", "kl_cov", "odin", "kto", "moving_reference")
QUICK_RUNS = ("kl_and_updates", "dialogue", "mix_3")


def sampled(names, quick):
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in names]


def assert_as_recorded(found, name):
    expected = RECORDED[name]
    assert len(found["gradients"]) == len(expected["gradients"]), name
    for own, (norm, *products) in zip(found["gradients"], expected["gradients"], strict=True):
        assert own == pytest.approx([norm, *products], abs=1e-3 * norm), name
    lines = [each if isinstance(each, list) else [each] for each in (found["metrics"], expected["metrics"])]
    for own, line in zip(*lines, strict=True):
        assert own.keys() == line.keys(), name
        for metric, value in line.items():
            assert own[metric] == (None if value is None else pytest.approx(value, rel=1e-3, abs=1e-5)), (name, metric)


@pytest.mark.parametrize("name", sampled(UPDATES, QUICK_UPDATES))
def test_an_update_on_one_rank(name):
    assert_as_recorded(of_update(*update_gradients(config_of(*UPDATES[name]))), f"update {name}")


@pytest.mark.slow  # `test_presets.py` has a quick comparison of two ranks with one.
@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_every_update_on_two_ranks(tmp_path, strategy):
    spread = {"hardware": {"strategy": strategy}, "batch": {"max_tokens": 40}}
    cases = [(changed(config_of(*words), **spread), MIXED) for words in UPDATES.values()]
    for name, found in zip(UPDATES, on_two_ranks(tmp_path, cases)()[0], strict=True):
        assert_as_recorded(of_update(*found), f"update {name}")


@pytest.mark.parametrize("name", sampled(RUNS, QUICK_RUNS))
def test_a_run_on_one_rank(project, name):
    assert_as_recorded(of_run(name, project), f"run {name}")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "strategy"), [(name, ("ddp", "fsdp")[n % 2]) for n, name in enumerate(RUNS)])
def test_a_run_on_two_ranks(project, name, strategy):
    assert_as_recorded(of_run(name, project, f"hardware={strategy}"), f"run {name}")
