from pathlib import Path

import pytest

from components.engines.native.engine import NativeEngine
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import RunFolder
from orchestrator.stopping.stop import Stopped
from tests.runs import command, train

pytestmark = pytest.mark.usefixtures("project")
BASE = ("model=tiny", "tracking.enabled=false", "hardware.precision=float32", "reward=exact", "sampling.max_tokens=2")


def evaluate(name, *overrides, code=0):
    assert command("eval", *BASE, f"run_dir={name}", *overrides) == code
    return RunFolder(Path(name))


def problems(run):
    return list(read_lines(run.eval_file(*run.evals()[0])))


def test_it_keeps_every_sample_and_reports_by_category(capsys):
    sums = ("data.largest=9", "data.validation_size=5", "data.test_size=40", "eval.problems=30")
    run = evaluate("eval", "data=arithmetic", *sums, "eval.samples=8")
    rows, (line,), printed = problems(run), run.metrics(), capsys.readouterr().out
    solved = [sum(sample["correct"] for sample in row["samples"]) for row in rows]
    assert (run.evals(), run.record()["kind"], [len(row["samples"]) for row in rows]) == (
        [("test", 0)],
        "eval",
        [8] * 30,
    )
    assert line["eval/pass_at_1"] == pytest.approx(sum(solved) / 240)
    assert line["eval/pass_at_8"] == pytest.approx(sum(map(bool, solved)) / 30)
    assert sum(solved) > 0
    for words in ("pass@4", "majority", "truncated", "\nadd ", "\nsubtract ", "95% intervals"):
        assert words in printed
    assert not (run.path / "checkpoints").exists()


def test_an_interrupted_evaluation_goes_on_where_it_was(monkeypatch):
    settings = ("data=toy", "eval.samples=4", "guard.check_engine=false")
    expected, asked, submit = evaluate("undisturbed", *settings), [], NativeEngine.submit

    def stops_at_its_third_call(self, requests):
        asked.append(len(requests))
        if len(asked) == 3:
            raise Stopped
        return submit(self, requests)

    monkeypatch.setattr(NativeEngine, "submit", stops_at_its_third_call)
    run = evaluate("stopped", *settings, code=130)
    assert command("resume", run.path) == 0
    assert problems(run) == problems(expected)
    assert asked == [256, 256, 256, 256, 32]


def test_a_file_is_evaluated_whole_unless_the_model_was_trained_on_it(tmp_path):
    Path("tasks.csv").write_text("question,answer\n" + "".join(f"say {n},{n}\n" for n in range(30)))
    data = ("data=file", "data.path=tasks.csv")
    assert len(problems(evaluate("fresh", *data))) == 30
    run = train(tmp_path / "run", *data, "sampling.max_tokens=2")
    held_out = problems(evaluate("trained", *data, f"model.path={run.path / 'checkpoints' / 'step_000004'}"))
    assert len(held_out) == 3
    assert {row["task_id"] for row in held_out}.isdisjoint(row["task_id"] for row in read_lines(run.rollouts_file))
