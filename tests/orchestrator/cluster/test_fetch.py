import json

import pytest

from orchestrator.cli import main
from tests.runs import command


def test_fetch_goes_through_every_model_and_data_set_of_a_grid(project, capsys):
    for name in ("base", "adapter"):
        (project / name).mkdir()
    (project / "adapter" / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": "base"}))
    with pytest.raises(SystemExit) as ended:
        main(["fetch", "model.path=./adapter", "data=toy", "data.problems=500,600", "seed=0,1"])
    lines = capsys.readouterr().out.splitlines()
    assert ended.value.code == 0 and lines[1] == "base: in base"
    assert [line.rpartition(": ")[2] for line in lines[2:4]] == ["500 tasks", "600 tasks"] and len(lines) == 5


@pytest.mark.parametrize(
    "typed",
    [
        "models.other.path=./other",
        "decoder=rast decoder.trained_path=./other decoder.base_path=builtin:tiny",
        "shaper=[novelty] shaper.novelty.embedder.path=./other",
    ],
)
def test_fetch_finds_every_further_model(project, capsys, typed):
    (project / "other").mkdir()
    assert command("fetch", "model=tiny", "data=toy", *typed.split()) == 0
    assert f"in {project / 'other'}" in capsys.readouterr().out


def test_fetch_leaves_out_the_data_that_a_recipes_stages_make(project, capsys):
    assert command("fetch", "recipe=expert_iteration", "recipe.size=small") == 0
    assert "config.yaml" not in capsys.readouterr().out
