from pathlib import Path

from orchestrator.runs.files import append_lines
from orchestrator.runs.secrets import Secrets
from orchestrator.tracking.rollouts import sample_rollouts


def test_the_table_is_small_and_spans_the_run(tmp_path: Path) -> None:
    file = tmp_path / "rollouts.jsonl"
    append_lines(file, ({"step": step, "response": "text"} for step in range(1, 201) for _ in range(16)))
    with file.open("a") as torn:
        torn.write('{"step": 201, "resp')
    steps = [row[0] for row in sample_rollouts(file, Secrets({}))["data"]]
    assert (steps[0], steps[-1]) == (200, 1)
    assert steps == sorted(steps, reverse=True)
    assert 96 < len(steps) <= 104


def test_a_long_response_keeps_its_answer(tmp_path: Path) -> None:
    file = tmp_path / "rollouts.jsonl"
    append_lines(file, [{"step": 1, "response": f"So {'hmm ' * 9000}42"}])
    ((_, _, response, *_),) = sample_rollouts(file, Secrets({}))["data"]
    assert (response[:3], response[-2:], len(response)) == ("So ", "42", 4005)
