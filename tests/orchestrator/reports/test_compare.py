"""The command, and its report in a browser."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from components.errors import ConfigError
from orchestrator.commands import compare as command
from orchestrator.reports import compare as library
from orchestrator.reports.comparison import Options, load_comparison
from orchestrator.reports.report import build_report
from orchestrator.runs.files import append_lines
from orchestrator.runs.folder import RunFolder
from tests.browser import open_page
from tests.orchestrator.reports.made_up import HIGH, LOW, RANDOM_REWARD, write_run, write_seeds, write_study

SCRIPT = '<script>document.title = "ran"</script><img src="missing.png" onerror="document.title = `ran`"></pre>'
FORMULA = "=SUM(A1:A9)"
ODD_LABEL = "_<b>$x^$ \x1b 数</b>"


@pytest.fixture(scope="module")
def grid(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Compared in a process of its own, which must not load torch."""
    root = tmp_path_factory.mktemp("grid")
    record = {
        "update_sparsity": {"share": 0.75, "tolerance": 1e-5, "dtype": "float32"},
        "contamination": {"validation": {"checked": 20, "flagged": 0, "share": 0.0}},
    }
    write_seeds(root, "math", HIGH, response=SCRIPT, **record)
    write_seeds(root, "random", LOW, response=FORMULA, **RANDOM_REWARD)
    program = "import sys; from orchestrator.commands.compare import main; main(sys.argv[1:]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program, root], capture_output=True, text=True, check=True)
    assert "reward=math wins on these seeds." in done.stdout and "0.830 [" in done.stdout
    assert not {"torch", "mlflow", "lightning"} & set(done.stdout.splitlines()[-1].split())
    return root


def table(root: Path, name: str) -> list[dict[str, str]]:
    with (root / f"compare/tables/{name}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_files(grid: Path) -> None:
    summary = json.loads((grid / "compare/comparison.json").read_text())
    assert (summary["winner"], summary["metric"], summary["warnings"]) == ("reward=math", "eval/pass_at_1", [])
    assert summary["variants"][0]["mean"]["value"] == pytest.approx(0.83)
    assert {"tables/scores.tex", "figures/learning.svg", "figures/before_and_after.svg"} <= set(summary["files"])
    assert all((grid / "compare" / name).is_file() for name in summary["files"])
    assert str(grid) not in (grid / "compare/report.html").read_text()


def test_tables_hold_the_diagnostics(grid: Path) -> None:
    assert table(grid, "pairs")[0]["P(improvement)"] == "1.0"
    assert table(grid, "update_sparsity")[0]["unchanged"] == "0.75"
    assert table(grid, "contamination")[0]["result"] == "within 2%"
    assert int(table(grid, "support")[0]["gained"]) > int(table(grid, "support")[0]["lost"])
    # The made-up curve is 0.2 + 0.63 * 1.09 / (1 + (6000 / tokens)^2).
    fit = table(grid, "compute_fit")[0]
    assert (float(fit["ceiling"]), float(fit["tokens to half the gain"])) == pytest.approx((0.887, 6000), rel=0.03)
    assert table(grid, "settings")[0] == {
        "setting": "reward._target_",
        "reward=math": "Math",
        "reward=random": "Random",
    }


def test_responses_stay_text_in_csv(grid: Path) -> None:
    assert {row["response"] for row in table(grid, "answers")} == {SCRIPT, f"'{FORMULA}"}


def test_the_page_works_offline_and_keeps_text_as_text(grid: Path) -> None:
    url = (grid / "compare/report.html").as_uri()
    with open_page() as page:
        requests: list[str] = []
        complaints: list[str] = []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(url)
        assert page.title() == page.inner_text("h1") == "reward=math wins on these seeds."
        assert page.evaluate("document.images.length > 4 && [...document.images].every(image => image.naturalWidth)")
        page.get_by_role("link", name="Answers").click()
        problem = page.locator("#answers details").nth(1)
        problem.locator("summary").click()
        assert problem.locator("pre").all_inner_texts() == [SCRIPT] * 4 + [FORMULA] * 4
        assert page.locator("script, #answers img").count() == 0
        page.set_viewport_size({"width": 420, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
    assert ([request for request in requests if not request.startswith("data:")], complaints) == ([url], [])


def test_odd_labels_survive_pdf_and_the_terminal(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    for index, name in enumerate([ODD_LABEL, "plain"]):
        write_run(tmp_path / str(index), 0.5, steps=0, settings={"model.system_prompt": name})
    assert command.main([str(tmp_path), "--figures", "pdf"]) == 0
    assert "\x1b" not in capsys.readouterr().out
    assert (tmp_path / "compare/figures/scores.pdf").read_bytes().startswith(b"%PDF")
    assert "<b>$x" not in (tmp_path / "compare/report.html").read_text()

    (tmp_path / "compare/figures/mine.pdf").touch()
    command.main([str(tmp_path)])
    assert sorted(file.name for file in (tmp_path / "compare/figures").iterdir()) == ["mine.pdf", "scores.svg"]


def test_a_study_shows_its_search(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    mirrored = []
    monkeypatch.setattr(library, "_TOTAL_SECONDS", 1e6)
    monkeypatch.setattr(library, "catch_up", lambda root, **_: mirrored.append((root / "compare/report.html").exists()))
    write_study(tmp_path)
    command.main([str(tmp_path)])
    figures = {file.stem for file in (tmp_path / "compare/figures").iterdir()}
    assert {"study_history", "study_importances", "study_pareto"} <= figures
    assert [(row["trial"], row["note"]) for row in table(tmp_path, "study_trials")[:2]] == [
        ("1", "best"),
        ("2", "Pareto front"),
    ]
    assert mirrored == [True]


def test_one_run_gets_a_report_of_its_own(tmp_path: Path) -> None:
    write_run(tmp_path, 0.8, steps=5, response="42")
    report = build_report(load_comparison([tmp_path], Options()))
    sections = {section.name: section.blocks for section in report.sections}
    assert list(sections) == ["scores", "curves", "novelty", "ceilings", "evaluation", "answers", "runs"]
    assert report.conclusion.winner is None
    assert any("it takes 8 evaluations, and there are 6" in str(block) for block in sections["ceilings"])


def test_a_damaged_evaluation_costs_only_its_answers(tmp_path: Path) -> None:
    write_run(tmp_path / "run", 0.8, response="42").eval_file("validation", 20).write_text("{\n{}\n")
    [warning] = build_report(load_comparison([tmp_path], Options())).warnings
    assert warning.startswith("The answers of run are left out")


def test_alpha_must_be_a_probability(tmp_path: Path) -> None:
    with pytest.raises(ConfigError, match="--alpha"):
        command.main([str(tmp_path), "--alpha", "5"])


def test_runs_without_a_verifier_or_results_still_get_a_report(tmp_path: Path) -> None:
    judged = write_run(tmp_path / "judged", None, last_line={"eval/reward": -3.5})
    samples = [{"response": "half a character: \ud83d", "correct": None, "reward": -3.5, "tokens": 4}] * 2
    for step in (0, 20):
        append_lines(judged.eval_file("validation", step), [{"task_id": "a", "prompt": "Hi", "samples": samples}])
    write_run(tmp_path / "queued", None, status="queued").metrics_file.unlink()
    command.main([str(tmp_path)])
    summary = json.loads((tmp_path / "compare/comparison.json").read_text())
    assert (summary["metric"], summary["left_out"]) == ("eval/reward", {"queued": "queued"})
    assert table(tmp_path, "evaluation")[0]["unscored"] == "2"


def test_it_names_the_winners_best_model(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    write_seeds(tmp_path, "math", HIGH)
    write_seeds(tmp_path, "random", LOW, **RANDOM_REWARD)
    runs = RunFolder.find(tmp_path)
    for run in runs:
        run.model_dir.mkdir()
    command.main([str(tmp_path), "--out", str(tmp_path / "out")])
    best = max(runs, key=lambda run: run.metrics()[-1]["eval/pass_at_1"])
    assert f"The winner's best model, in Hugging Face's format: {best.model_dir}" in capsys.readouterr().out
