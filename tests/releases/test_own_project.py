"""A project of 0.1.0 with a CSV, a reward of its own and a key typed into the config, opened in another place.

It holds a run with `checkpoint.dir`, a study of one trial from `search.yaml`, and a recipe from `chain.yaml`.
"""

import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from orchestrator.runs.folder import RunFolder, Status
from tests.orchestrator.test_secrets import files_with
from tests.runs import command, results

KEY = "sk-planted-4f9a7c21"
NAMED = "reward.api_key=env:GRADER"


@pytest.fixture(autouse=True)
def stored(project, monkeypatch):
    with tarfile.open(Path(__file__).parent / "0.1.0/own_project.tar.xz") as archive:
        archive.extractall(project, filter="tar")
    monkeypatch.setenv("GRADER", KEY)
    yield
    sys.modules.pop("keyed", None)


def test_its_run_resumes_once_the_key_is_a_variable_and_then_holds_it_nowhere(project, capsys):
    assert command("compare", "run", "--out", "report") == 0 and not files_with(KEY, project / "report")
    assert command("resume", "run", "steps=3") == 2
    assert "reward.api_key=env:NAME" in (error := capsys.readouterr().err) and KEY not in error
    assert command("resume", "run", "steps=3", NAMED) == 0
    assert command("resume", "run", "steps=4") == 0
    assert [line["step"] for line in RunFolder(project / "run").metrics()] == [0, 1, 2, 3, 4]
    assert not files_with(KEY, project / "run")


@pytest.mark.integration
def test_its_study_refuses_other_data_and_takes_another_trial_on_the_same(project, capsys):
    tasks = Path("tasks.csv").read_text()
    Path("tasks.csv").write_text(tasks.replace("say 3,3", "say 3,4"))
    assert command("resume", "study", "sweep.trials=2", NAMED) == 1
    assert "The data has changed" in capsys.readouterr().err
    Path("tasks.csv").write_text(tasks)
    assert command("resume", "study", "sweep.trials=2", NAMED) == 0
    old, new = (run.record() for run in RunFolder.find(project / "study"))
    assert (new["status"], new["data_fingerprint"]) == ("finished", old["data_fingerprint"])
    assert not files_with(KEY, project / "study")
    capsys.readouterr()
    assert command("compare", "study") == 0
    assert "path" not in (said := capsys.readouterr().out.partition("\n\n")[0]) and "optim.lr" in said


@pytest.mark.integration
def test_its_recipe_goes_on_in_the_middle_of_a_stage(project):
    first, second = RunFolder.find(project / "recipe")
    finished, expected = first.metrics_file.read_bytes(), results(second)
    shutil.rmtree(second.model_dir)
    second.set_status(Status.STOPPED)
    assert command("resume", "recipe", NAMED) == 0
    assert RunFolder.find(project / "recipe") == [first, second] and first.metrics_file.read_bytes() == finished
    assert (second.status()[0], results(second)) == (Status.FINISHED, expected)
    assert command("resume", "recipe") == 0 and RunFolder.find(project / "recipe") == [first, second]
    assert not files_with(KEY, project / "recipe")
