import json

import pytest
import yaml

from orchestrator.recipes.stages import stages
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.sweeps.spec.command_line import recipe_request
from orchestrator.sweeps.spec.recipe import RecipeSpec
from tests.algorithms import GROUPS
from tests.orchestrator.sweeps.projects import step, wait_for
from tests.runs import assert_same_run, command

RECIPE = {
    "base": {"model": "tiny", "data": "toy", "batch.prompts": 4, "batch.samples": 4, "eval.problems": 8},
    "stages": {
        "sft": {"algo": "sft", "steps": 3},
        "rl": {"model.path": "@sft", "reward": "random", "verifier": "exact", "steps": 30, "checkpoint.every": 2},
    },
}
QUIET = ("tracking.enabled=false", "hardware=cpu")


def stage(folder, name):
    return sorted(folder.glob(f"{name}_*"), key=lambda path: (path / "config.yaml").stat().st_mtime)


@pytest.mark.slow
@pytest.mark.parametrize("name", GROUPS["recipe"])
def test_the_small_form_runs_end_to_end(user, name):
    output = user.run(f"recipe={name}", *QUIET, "run_dir=chain")
    runs, written = user.runs("chain"), yaml.safe_load(GROUPS["recipe"][name].read_text())
    assert [run.status()[0] for run in runs] == [Status.FINISHED] * len(written["small"]["stages"])
    assert "in its small form" in output and "/model" in output


@pytest.mark.parametrize("name", GROUPS["recipe"])
@pytest.mark.parametrize("size", ["paper", "small"])
def test_every_stage_of_each_form_is_a_valid_config(project, name, size):
    request = recipe_request([f"recipe={name}", f"recipe.size={size}"], [], None)
    configs = [request.compose(point).config for point in RecipeSpec(request).points()]
    assert configs and all((config["model"]["path"] == "builtin:tiny") == (size == "small") for config in configs[:1])


@pytest.mark.slow
def test_a_recipe_killed_in_its_second_stage_resumes_to_the_same_result_and_repeats_no_stage(user):
    (user.path / "mine.yaml").write_text(yaml.safe_dump(RECIPE, sort_keys=False))
    words, folder = ("recipe=mine.yaml", *QUIET, "run_dir=chain"), user.path / "chain"
    driver = user.start(*words)
    wait_for(lambda: any(RunFolder(path).exists() and step(RunFolder(path)) >= 5 for path in folder.glob("rl_*")))
    for process in [driver, *user.processes()]:
        process.kill()
    wait_for(lambda: not user.processes())
    (sft,), (rl,) = ([RunFolder(path) for path in stage(folder, name)] for name in ("sft", "rl"))
    assert rl.status()[0] != Status.FINISHED
    trained = (sft.metrics_file.read_bytes(), (sft.model_dir / "model.safetensors").stat().st_mtime_ns)

    # The same command goes on, and the added value makes a second chain, which shares the first stage.
    user.run("-m", *words, "recipe.rl.steps=30,2")
    assert (sft.metrics_file.read_bytes(), (sft.model_dir / "model.safetensors").stat().st_mtime_ns) == trained
    assert [len(stage(folder, name)) for name in ("sft", "rl")] == [1, 2]
    assert sorted(step(run) for run in user.runs("chain") if run.status()[0] == Status.FINISHED) == [2, 3, 30]

    assert command(rl.path / "config.yaml", f"run_dir={user.path / 'whole'}") == 0
    assert_same_run(rl, RunFolder(user.path / "whole"))


def test_the_command_line_wins_and_a_stages_own_key_over_a_shared_one():
    first, second = stages(RECIPE, ["steps=7", "recipe.rl.steps=9", "model.path=other"])
    assert {"steps=7", "model.path=other"} <= set(first.overrides())
    assert "steps=9" in second.overrides() and second.inputs == {"model.path": ("sft", "")}


def test_a_stage_that_reads_anothers_samples_takes_none_of_the_shared_data():
    imitate = {"data.path": "@sample/samples.jsonl", "data.test_size": 0}
    recipe = {"base": {"data": "toy", "data.digits": 2}, "stages": {"sample": {}, "imitate": imitate}}
    assert list(stages(recipe, ["data.problems=9"])[1].settings.values()) == ["data=file", "data.test_size=0"]


@pytest.mark.parametrize(
    ("change", "typed", "message"),
    [
        ({}, ["recipe.rll.steps=1"], "Did you mean rl?"),
        ({}, ["recipe.rl=1"], "Set one of its keys"),
        ({}, ["-m", "seed=range(0,6000)"], "over 10,000 stages"),
        ({}, ["recipe.rl.optim.lrr=1"], "Did you mean optim.lr?"),
        ({"stages": {"rl": {"model.path": "@sft"}}}, [], "no earlier stage"),
        ({"stages": ["sft"]}, [], "needs `stages`"),
        ({"stage": {}}, [], "Did you mean stages?"),
    ],
)
def test_a_faulty_recipe_is_refused_before_any_stage_runs(project, refused, change, typed, message):
    (project / "mine.yaml").write_text(json.dumps(RECIPE | change))
    assert message in refused("recipe=mine.yaml", *typed)
