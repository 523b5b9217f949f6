import json

import pytest

from orchestrator.cli import main


def test_fetch_goes_through_every_model_and_data_set_of_a_grid(project, capsys):
    for name in ("base", "adapter"):
        (project / name).mkdir()
    (project / "adapter" / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": "base"}))
    with pytest.raises(SystemExit) as ended:
        main(["fetch", "model.path=./adapter", "data=toy", "data.problems=500,600", "seed=0,1"])
    lines = capsys.readouterr().out.splitlines()
    assert ended.value.code == 0 and lines[1] == "base: in base"
    assert [line.rpartition(": ")[2] for line in lines[2:4]] == ["500 tasks", "600 tasks"] and len(lines) == 5
