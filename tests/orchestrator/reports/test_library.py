"""`compare` as a function, as a script or a notebook calls it."""

import dataclasses
import json

import matplotlib
import pytest

from components.errors import BatonError
from orchestrator.commands import compare as command
from orchestrator.reports import compare as library
from orchestrator.reports.compare import ReportNotWritten, compare
from tests.orchestrator.reports.made_up import HIGH, LOW, RANDOM_REWARD, write_run, write_seeds


def test_it_returns_the_verdict_and_prints_nothing(tmp_path, capfd):
    write_seeds(tmp_path / "a", "math", HIGH, steps=0)
    write_seeds(tmp_path / "b", "random", LOW, steps=0, **RANDOM_REWARD)
    result = compare(str(tmp_path / "a"), tmp_path / "b")
    assert capfd.readouterr() == ("", "")

    assert (result.metric, result.winner, result.warnings) == ("eval/pass_at_1", "reward=math", ())
    best, worst = result.variants
    assert (best.label, best.scores, worst.scores) == ("reward=math", HIGH, LOW)
    # The standard deviation is 0.0258, and Student's t for 3 degrees of freedom is 3.182: 0.83 ± 3.182 * 0.0258 / 2.
    assert (best.mean, best.std, *best.interval) == pytest.approx((0.83, 0.0258, 0.7889, 0.8711), abs=1e-4)
    assert best.runs[0] == tmp_path / "a/math-0"
    assert result.report == tmp_path / "a/compare/report.html" and result.verdict in result.report.read_text()
    assert "reward=math    4      0.830 [0.789, 0.871]" in str(result) and result.verdict in str(result)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.winner = None


def test_keyword_arguments_do_what_the_commands_options_do(tmp_path):
    write_seeds(tmp_path / "runs", "math", HIGH, steps=0)
    write_seeds(tmp_path / "runs", "random", LOW, steps=0, **RANDOM_REWARD)
    options = ["--lower-is-better", "--alpha", "0.1", "--ignore", "optim", "--out", str(tmp_path / "command")]
    command.main([str(tmp_path / "runs"), *options])
    result = compare(tmp_path / "runs", lower_is_better=True, alpha=0.1, ignore="optim", out=tmp_path / "function")
    typed, called = (json.loads((tmp_path / name / "comparison.json").read_text()) for name in ("command", "function"))
    assert typed == called and result.winner == typed["winner"] == "reward=random"


def test_a_notebook_keeps_its_style_and_shows_labels_as_text(tmp_path):
    for index, prompt in enumerate(["<script>", "plain"]):
        write_run(tmp_path / str(index), 0.5, steps=0, settings={"model.system_prompt": prompt})
    with matplotlib.rc_context({"figure.facecolor": "#123456", "font.size": 30}):
        before = matplotlib.get_backend(), dict(matplotlib.rcParams)
        result = compare(tmp_path)
        assert (matplotlib.get_backend(), dict(matplotlib.rcParams)) == before
    assert "#123456" not in (tmp_path / "compare/figures/scores.svg").read_text()
    assert "<td>model.system_prompt=&lt;script&gt;</td>" in result._repr_html_()
    assert "<script" not in result._repr_html_()


@pytest.mark.parametrize(
    ("paths", "options", "message"),
    [
        ([], {}, "nothing to compare"),
        (["missing"], {}, "is not a folder"),
        ([["run"]], {}, "Unpack it"),
        (["run"], {"alpha": "5%"}, "probability"),
        (["run"], {"figures": "png"}, "svg or pdf"),
        (["run"], {"metric": "eval/pass_at1"}, "Did you mean eval/pass_at_1"),
    ],
)
def test_bad_arguments_raise_baton_errors(tmp_path, monkeypatch, paths, options, message):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "run", 0.5, steps=0)
    with pytest.raises(BatonError, match=message):
        compare(*paths, **options)


def test_the_verdict_survives_a_report_that_cannot_be_written(tmp_path, capsys):
    write_run(tmp_path / "run", 0.5, steps=0)
    (tmp_path / "file").touch()
    with pytest.raises(ReportNotWritten, match="cannot be written") as raised:
        command.main([str(tmp_path), "--out", str(tmp_path / "file")])
    assert raised.value.result.variants[0].scores == (0.5,)
    assert raised.value.result.verdict in capsys.readouterr().out


def test_a_problem_with_mlflow_is_returned_as_a_warning(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(library, "_TOTAL_SECONDS", 1e3)
    write_run(tmp_path / "run", 0.5, steps=0, settings={"tracking.enabled": True, "tracking.uri": "not-a-store"})
    assert compare("run", update_mlflow=False).warnings == ()
    [warning] = compare("run").warnings
    assert warning.startswith("MLflow is behind") and capfd.readouterr() == ("", "")
