import optuna
import pytest

from components.errors import RunError
from orchestrator.runs import attempts
from orchestrator.runs.files import append_lines
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.runs.metrics_file import MetricsFile
from orchestrator.runs.study_folder import StudyFolder
from orchestrator.sweeps.search import results, samplers
from orchestrator.sweeps.search.journal import Journal
from orchestrator.sweeps.spec.objectives import Objective
from orchestrator.sweeps.spec.study import TuningSpec
from tests.orchestrator.sweeps.projects import tear_last_line

SCORE = [Objective("eval/reward", "maximize")]


@pytest.fixture
def run(tmp_path):
    folder = RunFolder(tmp_path)
    folder.update(status="queued", kind="train", job_name="job")
    return folder


def test_only_attempts_without_progress_count_and_each_once(run):
    def fail():
        assert attempts.begin(run, devices=1)
        return [attempts.try_again(run, "it broke", retries=1) for judge in ("job", "driver")]

    assert fail() == [True, True]
    (run.path / "checkpoints" / "step_000005").mkdir(parents=True)
    assert fail() == fail() == [True, True]
    assert fail() == [False, False]
    assert run.status() == (Status.FAILED, "Given up after 2 attempt(s) without progress. The last: it broke")
    assert not attempts.begin(run, devices=1)


@pytest.mark.parametrize(
    ("asked", "begins"), [(Status.STOPPED, True), (Status.CANCELLED, False), (Status.PRUNED, False)]
)
def test_a_new_attempt_clears_a_signals_request_and_no_other(run, asked, begins):
    run.request_stop(asked, "why")
    assert attempts.begin(run, devices=1) == begins
    assert run.status() == ((Status.RUNNING, "") if begins else (asked, "why"))
    assert (run.stop_request() is None) == begins


def test_metrics_skip_nulls_and_a_half_written_line(run):
    values = [0.5, None, -1e-07]
    append_lines(run.metrics_file, [{"step": step, "a/b": x, "a/b2": 9} for step, x in enumerate(values)])
    with run.metrics_file.open("a") as file:
        file.write('{"step": 3, "a/b": 0.1')
    metrics = MetricsFile(run)
    assert (metrics.curve("a/b"), metrics.last("a/b"), metrics.step()) == ({0: 0.5, 2: -1e-07}, -1e-07, 2)


def test_a_torn_journal_loses_one_line_and_takes_more(tmp_path):
    study = Journal(tmp_path, "name", SCORE).study
    study.tell(study.ask(), 1.0)
    study.tell(study.ask(), 2.0)
    tear_last_line(tmp_path / "journal.log")
    (tmp_path / "journal.log.lock").symlink_to(tmp_path / "journal.log")
    journal = Journal(tmp_path, "name", SCORE)
    journal.study.tell(journal.reopen(1), 3.0)
    assert [trial.value for trial in Journal(tmp_path, "name", SCORE).trials()] == [1.0, 3.0]
    (tmp_path / "journal.log").write_bytes(b"x" + (tmp_path / "journal.log").read_bytes())
    with pytest.raises(RunError, match="line 1 is damaged"):
        Journal(tmp_path, "name", SCORE)


def searched(tuning, score, trials):
    study = optuna.create_study(directions=[objective.direction for objective in tuning.objectives])
    for number in range(trials):
        study.sampler = samplers.sampler(tuning, number)
        point = tuning.search_space.suggest(trial := study.ask())
        trial.set_user_attr("point", point)
        study.tell(trial, score(point))
    return study


@pytest.mark.parametrize(("sampler", "most"), [("tpe", 0.1), ("nsga2", 0.15)])
def test_a_sampler_that_is_made_anew_for_each_trial_still_learns(tmp_path, sampler, most):
    space = {"x": {"low": 0.0, "high": 1.0}, "noise": {"low": 1, "high": 9}, "betas": [[0.9, 0.99], [0.8, 0.9]]}
    tuning = TuningSpec(space=space, sampler=sampler, trials=80)
    study = searched(tuning, lambda point: -abs(point["x"] - 0.9), 80)
    # A uniform draw is 0.41 away on average.
    assert sorted(-trial.value for trial in study.trials[-20:])[10] < most
    results.write_importances(StudyFolder(tmp_path), study, tuning)
    assert next(iter(StudyFolder(tmp_path).record()["importances"]["eval/pass_at_1"])) == "x"


def test_hyperband_prunes_at_its_rungs():
    tuning = TuningSpec(space={"x": [1]}, pruner="hyperband", trials=1)
    study = optuna.create_study(study_name="name", direction="maximize", pruner=samplers.pruner(tuning, 2, 18))
    stopped_at = []
    for number in range(30):  # Each is worse than all before it.
        trial = study.ask()
        for step in range(2, 18, 2):
            trial.report(-number, step)
            if trial.should_prune():
                stopped_at.append(step)
                break
        study.tell(trial, -number)
    assert set(stopped_at) == {2, 6}


def test_the_table_holds_the_front_and_keeps_text_as_text(tmp_path):
    scores = {"=1+1": [3, 3], "b": [2, 1], "c": [2, 2], "d": [3, 3]}
    objective = {"eval/reward": "maximize", "eval/length": "minimize"}
    tuning = TuningSpec(space={"text": list(scores)}, objective=objective, sampler="grid")
    results.write_trials(StudyFolder(tmp_path), searched(tuning, lambda p: scores[p["text"]], 4).trials, tuning)
    assert (StudyFolder(tmp_path).record()["pareto"], StudyFolder(tmp_path).record()["best"]) == ([0, 1, 3], 0)
    assert (tmp_path / "trials.csv").read_text().splitlines()[1] == "0,finished,3.0,3.0,'=1+1,,"
