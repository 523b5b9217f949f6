"""A stored config keeps its meaning when Baton gains keys, moves them, or changes its presets."""

import shutil
import tarfile
from pathlib import Path

import pytest

from orchestrator.config import catalogue
from orchestrator.config.compose import compose
from orchestrator.config.differences import UNSET, align_arguments, differences
from orchestrator.config.job import check
from orchestrator.keys import flatten
from orchestrator.runs import migrations
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.migrations import AddedKey, MovedKey, MovedTarget, upgraded
from tests.orchestrator.config.test_config import NEEDS
from tests.releases.record import PLACEHOLDER, relocate
from tests.runs import command, train

CLIP = "components.losses.ppo_clip.PpoClip"


@pytest.fixture
def first_release(project):
    with tarfile.open(Path(__file__).parents[2] / "releases/0.1.0/stored.tar.xz") as archive:
        archive.extractall(project, filter="data")
    relocate(project, PLACEHOLDER, str(project))
    return project


@pytest.fixture
def presets(project, monkeypatch):
    """A copy of the shipped presets that stands in their place, for a test to edit as a later release would."""
    shutil.copytree(catalogue.shipped("conf"), project / "later/baton/conf")
    monkeypatch.setattr("orchestrator.runs.shipped.CODE_ROOT", project / "later")
    return project / "later/baton/conf"


def replace(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_missing_key_takes_the_bare_default_and_never_a_presets_value():
    stored = compose(["model=tiny"]).config
    del stored["optim"]["lr"], stored["log"], stored["model"]["lora"]["rank"], stored["hardware"]["offload"]
    found = upgraded(stored)
    assert (found["optim"]["lr"], found["model"]["lora"]["rank"]) == (1e-6, 0)
    assert found["log"] == {"rollouts": 64, "tokens": True}
    assert found["hardware"]["offload"] is False and "log" not in stored
    assert upgraded({"steps": 3}) == {"steps": 3}


def test_each_kind_of_migration_applies_once(monkeypatch):
    table = [
        MovedTarget("components.old", "components.losses.ppo_clip"),
        MovedKey("high", "eps_high", target=CLIP),
        MovedKey("log.episodes", "log.rollouts"),
        MovedKey("optim.gone", None),
        AddedKey("guard.patience", 99),
    ]
    monkeypatch.setattr(migrations, "MIGRATIONS", table)
    stored = compose([]).config
    stored["algo"]["loss"] = {"_target_": "components.old.PpoClip", "high": 0.5}
    stored["reward"] = {"_target_": "components.older.Reward", "high": 1}
    stored["log"], stored["optim"]["gone"] = {"episodes": 7}, 1
    del stored["guard"]["patience"]
    found = upgraded(stored)
    assert found["algo"]["loss"] == {"_target_": CLIP, "eps_high": 0.5} and found["reward"] == stored["reward"]
    assert found["log"] == {"rollouts": 7, "tokens": True}
    assert (found["guard"]["patience"], "gone" in found["optim"]) == (99, False)
    assert upgraded(found) == found


def test_the_migrations_leave_todays_config_alone():
    assert upgraded(config := compose([]).config) == config


def test_an_argument_that_is_left_out_equals_its_default_and_nothing_else():
    old, same, other = ({"loss": {"_target_": CLIP, **more}} for more in ({}, {"eps_low": 0.2}, {"eps_low": 0.3}))
    assert differences(old, same) == {} and differences(old, other) == {"loss.eps_low": (0.2, 0.3)}
    assert differences({}, {"a": 1}) == {"a": (UNSET, 1)}
    flats = [dict(flatten(config)) for config in (old, other)]
    align_arguments(flats)
    assert [flat["loss.eps_low"] for flat in flats] == [0.2, 0.3]


def test_a_run_goes_on_as_it_began_when_a_preset_changes(presets, capsys):
    run = train(Path("run"), "steps=2")
    stored = run.config_as_stored()
    del stored["log"], stored["algo"]["loss"]["eps_low"]  # As if these keys came later.
    run.write_config(stored)
    replace(presets / "model/tiny.yaml", "6.0e-3", "5.0e-3")
    replace(presets / "algo/loss/ppo_clip.yaml", "eps_low: 0.2", "eps_low: 0.1")
    assert command("resume", "run", "steps=3") == 0
    train(Path("run"), "steps=4")
    assert "optim.lr: 0.006 before, 0.005 now" in capsys.readouterr().out
    assert run.metrics()[-1]["step"] == 4 and run.config()["optim"]["lr"] == 0.006
    assert check(run.config()).algo.loss.eps_low == 0.2
    train(Path("run"), "steps=5", "optim.lr=0.005", code=2)


def test_frozen_presets_take_nothing_from_todays(presets, project):
    frozen = shutil.copytree(presets, project / catalogue.FROZEN)
    words = ["reward=code", "watch=math", "algo=dapo", "algo/loss=gspo"]
    before = compose(words, [frozen], frozen / "config.yaml").config
    for name in ("reward/math.yaml", "algo/loss/gspo.yaml", "reward/_sandbox.yaml"):
        (presets / name).write_text(f"{(presets / name).read_text()}later: 1\n")
    replace(presets / "reward/code.yaml", "data: code", "data: toy")
    assert compose(words, [frozen], frozen / "config.yaml").config == before


def test_presets_that_the_first_release_froze_still_suggest_in_comments(first_release):
    frozen = first_release / "study" / catalogue.FROZEN
    composed = compose(["reward=code", "algo=online_dpo"], [frozen], frozen / "config.yaml", in_sweep=True)
    assert (composed.choices["data"], composed.config["batch"]["samples"]) == ("code", 2)


def test_a_recipes_stages_keep_their_folders_when_keys_are_added(first_release):
    before = {run.path: run.metrics() for run in RunFolder.find(first_release / "recipe")}
    settings = first_release / "recipe" / catalogue.FROZEN / "config.yaml"
    for key in ("  patience: 3\n", "  eps: 1.0e-8\n"):  # Found by the names that 0.1.0 gave, then by their records.
        replace(settings, key, "")
        assert command("resume", "recipe") == 0
        assert {run.path: run.metrics() for run in RunFolder.find(first_release / "recipe")} == before


@pytest.mark.slow
def test_every_choice_of_the_first_release_is_still_a_valid_config(first_release):
    frozen = first_release / "study" / catalogue.FROZEN
    for file in sorted(frozen.glob("*/**/[!_]*.yaml")):
        choice = f"{file.parent.relative_to(frozen)}={file.stem}"
        if not choice.startswith(("recipe=", "engine=vllm")):
            check(compose([*NEEDS.get(choice, ()), choice], [frozen], frozen / "config.yaml").config)
