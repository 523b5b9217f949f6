"""Tasks that a method adds are checked, drawn and saved."""

import baton
from components.curricula.uniform import Uniform
from orchestrator.runs.files import read_lines
from tests.runs import assert_resumes, train

FEW = ("data.problems=12", "data.validation_size=4", "data.test_size=0", "steps=6", "checkpoint.every=3")


class Inventing(Uniform):
    """Each step offers two new tasks, one that the run has, one that is too long, and one that is held out."""

    def __init__(self, held_out: str):
        self.held_out = held_out

    def adjust(self, plan):
        new = [baton.Task(f"new {plan.step} {n}", f"{plan.step}{n}>", "1", columns={"made": (1, 2)}) for n in range(2)]
        unfit = [self.tasks[0], baton.Task("long", "x" * 5000, "1")]
        plan.add_tasks([*new, *unfit, baton.Task("leak", self.held_out, "1")])
        return plan


def test_they_are_drawn_from_the_next_step_on_and_the_run_resumes_exactly(project, capsys):
    held_out = next(read_lines(train(project / "plain", *FEW, "steps=1").eval_file("validation", 0)))["prompt"]
    run = train(project / "run", *FEW, f"curriculum._target_={__name__}.Inventing", f"curriculum.held_out='{held_out}'")
    drawn = {(line["step"], line["task_id"]) for line in read_lines(run.history_file)}
    added = [(step, int(name.split()[1])) for step, name in drawn if name.startswith("new")]
    assert all(made < step for step, made in added) and any(made <= 3 < step for step, made in added)
    assert not {name for _, name in drawn} & {"long", "leak"}
    warnings = " ".join(capsys.readouterr().err.split())
    assert "too long" in warnings and "in the validation or the test split" in warnings
    assert_resumes(run)
