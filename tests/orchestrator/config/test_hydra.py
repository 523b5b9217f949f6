"""Baton as a Hydra user meets it: a `conf/` of their own, experiments, search paths, own keys and `hydra:` blocks."""

import re
import shutil
import sys
from pathlib import Path

import hydra
import pytest
import yaml
from hydra import version
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from components.errors import ConfigError
from orchestrator.commands._arguments import Parser, add_config_arguments, request_from
from orchestrator.config import catalogue
from orchestrator.config.compose import compose
from orchestrator.config.config_file import read_config_file
from orchestrator.config.job import check
from orchestrator.config.repository import suggested_group
from orchestrator.runs.folder import RunFolder
from tests.runs import QUICK, RANDOM, command

GUIDE = re.findall(r"```yaml\n(.*?)```", (Path(__file__).parents[3] / "docs/configuration.md").read_text(), re.DOTALL)
GLOBAL = "# @package _global_\n"

pytestmark = pytest.mark.usefixtures("project")


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def experiment(text, name="x"):
    write(f"conf/experiment/{name}.yaml", GLOBAL + text)


def request(*words):
    parser = Parser("", "")
    add_config_arguments(parser)
    return request_from(parser.parse_intermixed_args(words), "train")


@pytest.mark.parametrize("word", ["+experiment=short", "experiment=short", "experiment=short.yaml"])
def test_the_guides_experiment_composes_as_its_overrides_would(word):
    write("conf/experiment/short.yaml", GUIDE[0])
    composed = compose([word, "base_lr=0.5"])
    typed = compose(["model=tiny", "data=toy", "algo=dapo", "algo/loss=gspo", "steps=5", "optim.lr=0.5"])
    assert composed.config == typed.config | {"tags": ["baseline"], "base_lr": 0.5, "user_keys": ["tags", "base_lr"]}
    assert composed.choices == typed.choices | {"experiment": "short"}
    assert check(composed.config).optim.lr == 0.5
    assert typed.from_presets_alone and not composed.from_presets_alone


def test_the_guides_preset_suggests():
    write("conf/algo/two_samples.yaml", GUIDE[1])
    composed = compose(["algo=two_samples"])
    assert (composed.choices["reward"], composed.config["batch"]["samples"]) == ("exact", 2)
    assert compose(["algo=two_samples", "batch.samples=3", "reward=math"]).choices["reward"] == "math"


def test_list_shows_the_working_folders_choices(capsys):
    write("conf/experiment/short.yaml", GUIDE[0])
    assert command("list", "experiment") == 0
    assert capsys.readouterr().out.split()[:3] == ["experiment=short", "GSPO's", "loss"]


def test_an_experiment_gets_its_presets_suggestions_and_wins_over_them():
    experiment("defaults: [override /algo: inpo, override /reward: code]\nbatch: {samples: 4}")
    experiment("defaults: [x, override /data: toy, override /shaper: [laser]]", "more")
    composed = compose(["+experiment=x"])
    batch = composed.config["batch"]
    assert (composed.choices["data"], batch["updates"], batch["samples"]) == ("code", 2, 4)
    assert ("data=code", "code", True) in composed.suggestions
    choices = compose(["+experiment=more", "reward=qa"]).choices
    assert (choices["reward"], choices["data"], choices["shaper"]) == ("qa", "toy", "[laser]")


def test_an_experiment_keeps_its_model_and_may_replace_a_target():
    experiment("defaults: [override /model: tiny]\nreward: {_target_: tests.own_components.constant}", "paper/x")
    config = compose(["+experiment=paper/x", "model.path=owner/name"]).config
    assert (config["optim"]["lr"], config["reward"]) == (6e-3, {"_target_": "tests.own_components.constant"})


def test_an_experiment_applies_to_a_stored_config():
    stored = compose(["data=toy", "steps=9"]).config
    write("run/config.yaml", yaml.safe_dump(stored))
    experiment("defaults: [override /algo: rloo]\nseed: 5")
    config = compose(["+experiment=x"], config_file=Path("run/config.yaml")).config
    assert config == stored | {"seed": 5, "algo": compose(["algo=rloo"]).config["algo"]}


def test_an_edited_file_is_read_again():
    for name in ("rloo", "gspo"):
        experiment(f"defaults: [override /algo: {name}]")
        assert compose(["+experiment=x"]).choices["algo"] == name


def test_a_comment_changes_nothing(capsys):
    write("conf/reward/mine.yaml", "# suggests: data=code\ndefaults: [exact]")
    composed = compose(["reward=mine", "watch=mine"])
    assert composed.choices["data"] == "arithmetic"
    assert composed.config["watch"] == composed.config["reward"] == compose(["reward=exact"]).config["reward"]
    assert "has no effect" in " ".join(capsys.readouterr().err.split())


def test_another_programs_conf_changes_nothing(capsys):
    before = compose(["model=tiny"])
    write("conf/config.yaml", "defaults: [db: mysql]\nsteps: 1")
    write("conf/db/mysql.yaml", "{ not yaml")
    write("conf/model/tiny.yaml", "layers: 2")
    assert compose(["model=tiny"]) == before
    assert "Rename it" in " ".join(capsys.readouterr().err.split())


def test_experiments_may_lie_among_the_presets_of_a_checkout(project, monkeypatch):
    shutil.copytree(catalogue.shipped("conf"), "conf")
    write("run.py", "")
    monkeypatch.setattr("orchestrator.runs.shipped.CODE_ROOT", project)
    experiment("defaults: [override /reward: code, override /data: toy]")
    composed = compose(["+experiment=x"])
    assert (composed.choices["data"], composed.from_presets_alone) == ("toy", False)
    assert request("-m", "+experiment=x", "seed=0,1").config_dirs == []


@pytest.mark.parametrize("entry", ["pkg://my_lab.conf", "file://my_lab/conf", "my_lab/conf"])
def test_a_search_path_is_followed_and_a_grid_keeps_its_folder(project, monkeypatch, entry):
    monkeypatch.delitem(sys.modules, "my_lab", raising=False)
    write("my_lab/__init__.py", "")
    write("my_lab/conf/__init__.py", "")
    write("my_lab/conf/algo/lab.yaml", "defaults: [grpo, _self_]\nbeta: 0.5")
    write("conf/train.yaml", f"defaults: [config, _self_]\nhydra: {{searchpath: ['{entry}']}}")
    words = [f"hydra.searchpath=[{entry}]", "algo=lab"]
    assert compose(words).config["algo"]["beta"] == 0.5
    assert compose(["algo=lab"], config_file=Path("conf/train.yaml")).config["algo"]["beta"] == 0.5
    grid = request("-m", *words, "seed=0,1")
    grid.freeze_configs(project / "grid")
    shutil.rmtree("my_lab")
    assert grid.frozen(project / "grid").compose({"seed": 1}).config["algo"]["beta"] == 0.5


def test_a_project_laid_out_like_the_lightning_template(project, capsys):
    defaults = "[config, _self_, paths: default, hydra: default, experiment: null, optional local: default]"
    write("conf/train.yaml", f"defaults: {defaults}\ntask_name: train\ntags: [dev]")
    write("conf/paths/default.yaml", "log_dir: ${hydra:runtime.cwd}/logs\noutput_dir: ${hydra:runtime.output_dir}")
    write("conf/hydra/default.yaml", "run:\n  dir: ${paths.log_dir}/${task_name}/${now:%Y}\njob: {chdir: false}")
    experiment("defaults: [override /algo: rloo]\ntags: [a, '${hydra:runtime.choices.algo}']")
    assert command("-cn", "train", "experiment=x", "--cfg", "job") == 0
    config = yaml.safe_load(capsys.readouterr().out)
    assert Path(config["run_dir"]).parent == project / "logs/train"
    assert (config["paths"]["output_dir"], config["tags"]) == (config["run_dir"], ["a", "rloo"])


def test_own_keys_are_stored_and_the_run_resumes_without_its_conf():
    experiment("hydra: {run: {dir: 'runs/${my.key}'}}\nsteps: 1")
    words = [word for word in (*QUICK, *RANDOM) if not word.startswith("steps=")]
    assert command(*words, "+experiment=x", "+my.key=3", "+note=first") == 0
    shutil.rmtree("conf")
    assert command("resume", "runs/3", "steps=2") == 0
    run = RunFolder(Path("runs/3"))
    assert (run.config()["my"], run.config()["note"], run.metrics()[-1]["step"]) == ({"key": 3}, "first", 2)


def test_a_hydra_block_describes_a_grid(project):
    params = "{seed: 'range(0,2)', optim.lr: '1e-5,1e-4', algo: 'grpo,rloo'}"
    experiment(f"hydra:\n  mode: MULTIRUN\n  sweep: {{dir: 'grids/${{now:%f}}'}}\n  sweeper:\n    params: {params}")
    grid = request("+experiment=x", "algo=gspo")
    assert grid.axes == {"seed": [0, 1], "optim.lr": [1e-5, 1e-4]}
    (folder,) = {grid.compose({"seed": seed}).config["run_dir"] for seed in (0, 1)}
    assert Path(folder).parent == project / "grids"
    assert request("+experiment=x", "hydra.mode=RUN") is None
    assert request("-m", "hydra.sweeper.params.seed=3,4").axes == {"seed": [3, 4]}


@pytest.mark.parametrize("words", [["-m", "seed=0,1"], ["sweep=rehearsal"], ["recipe=tina", "recipe.size=small"]])
def test_sweeps_keep_a_copy_of_the_working_folders_conf(project, words):
    experiment("note: first")
    sweep = request("+experiment=x", "hydra.sweep.dir=sweep", *words)
    sweep.freeze_configs(project / "sweep")
    experiment("note: edited")
    point = {"stage": next(iter(sweep.recipe["stages"]))} if sweep.recipe else {}
    config = sweep.frozen(project / "sweep").compose(point).config
    assert (config["note"], config["run_dir"]) == ("first", str(project / "sweep"))


@pytest.mark.parametrize(
    ("text", "typed", "message"),
    [
        ("stepz: 3", "", "Did you mean steps?"),
        ("optimizer: {lr: 0.1}", "", "Did you mean optim.lr?"),
        ("trainer: {max_epochs: 3}", "", "docs/moving.md"),
        ("", "+lr=0.1", "Did you mean optim.lr?"),
        ("", "note=first", "write +note=VALUE"),
        ("defaults: [override /algo: gpro]", "", "Could not find 'algo/gpro'"),
        ("defaults: [x]", "", "includes itself"),
        ("steps: [", "", "x.yaml"),
        ("defaults: [override /hydra/launcher: joblib]", "", "hardware=slurm"),
        ("", "hydra/sweeper=optuna", "sweep=FILE.yaml"),
        ("hydra: {job: {chdir: true}}", "", "stays in the working folder"),
        ("", "hydra.run.dri=a", "Baton has only"),
        ("hydra: {searchpath: [a]}", "", "only in the root config"),
        ("", "hydra.searchpath=[pkg://nowhere]", "names no package"),
        ("", "hydra.searchpath=[file://nowhere]", "is not a folder"),
        ("hydra: {sweeper: {params: {seed: '0,1'}}}", "", "Add -m"),
        ("", "hydra.sweep.dir=a", "Add -m"),
        ("", "-m seed=0,1 hydra.run.dir=a", "Set hydra.sweep.dir"),
        ("", "run_dir=a hydra.run.dir=b", "Give one of them"),
        ("out: ${hydra:runtime.output_dir}", "", "whose run_dir is set"),
    ],
)
def test_what_cannot_be_obeyed_is_refused_with_the_reason(capsys, text, typed, message):
    experiment(text)
    assert command("+experiment=x", *typed.split(), "--cfg", "job") == 2
    assert message in " ".join(capsys.readouterr().err.split())


def test_a_swept_experiment_cannot_bring_a_grid_of_its_own():
    experiment("seed: 1", "a")
    experiment("hydra: {sweeper: {params: {seed: '0,1'}}}", "b")
    with pytest.raises(ConfigError, match="Run that experiment alone"):
        request("-m", "+experiment=a,b")


def test_composing_neither_needs_nor_changes_hydras_global_state(project, monkeypatch):
    words = ["model=qwen3-8b", "reward=code"]
    alone = compose(words)
    assert not GlobalHydra.instance().is_initialized() and not OmegaConf.has_resolver("if")
    write("theirs/app.yaml", "answer: ${if:}")
    monkeypatch.setitem(ConfigStore.instance().repo, "model", {})
    ConfigStore.instance().store(group="model", name="qwen3-8b", node={"theirs": 1})
    OmegaConf.register_new_resolver("if", lambda: 42)
    try:
        with hydra.initialize_config_dir(str(project / "theirs"), version_base="1.2"):
            assert compose(words) == alone
            assert (hydra.compose("app").answer, str(version.getbase())) == (42, "1.2")
    finally:
        OmegaConf.clear_resolver("if")


@pytest.mark.slow
def test_hydra_itself_reads_each_presets_defaults_list_as_baton_does():
    words = [
        f"{group}={name}"
        for group, files in catalogue.groups().items()
        for name, file in files.items()
        if any(suggested_group(entry, group) for entry in read_config_file(file).defaults)
    ]
    assert len(words) > 40
    with hydra.initialize_config_dir(str(catalogue.shipped("conf")), version_base="1.3"):
        loader = GlobalHydra.instance().config_loader()
        for word in words:
            theirs = loader.compute_defaults_list("config", [word], hydra.types.RunMode.RUN).overrides.known_choices
            group, _, name = word.partition("=")
            for entry in read_config_file(catalogue.groups()[group][name]).defaults:
                if (other := suggested_group(entry, group)) and isinstance(entry.value, str):
                    assert theirs[other] == compose([word]).choices[other] == entry.value
