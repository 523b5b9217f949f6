"""The manual's examples that no command on their page runs. `test_docs_commands.py` has the commands."""

import runpy
import sys
from pathlib import Path

import pytest
import yaml

import baton
from orchestrator.config.compose import compose
from tests.runs import command
from tests.test_docs import write_blocks
from tests.test_docs_commands import ROOT, blocks

SMALL = ("batch.prompts=2", "batch.samples=4", "eval.problems=2", "sampling.max_tokens=4", "tracking.enabled=false")


def examples(page, language):
    return [text for kind, text in blocks(ROOT / "docs" / page) if kind == language]


def test_the_script_from_trl_trains_on_both_rewards(project):
    names = {}
    exec(examples("moving.md", "python")[1].replace('"steps=2"', '"steps=2", "tracking.enabled=false"'), names)
    assert {"reward/think_format_reward", "reward/accuracy_reward"} <= names["run"].metrics[2].keys()


def test_the_tutorials_reward_gives_partial_credit_and_trains_from_python(project, monkeypatch):
    making, reward, training = examples("tutorial-own-data.md", "python")
    write_blocks(making, reward)
    runpy.run_path("make_dates.py")
    monkeypatch.syspath_prepend(project)
    names = {}
    exec(training.replace('"sampling.max_tokens=24", "steps=8"', f'*{SMALL}, "steps=1", "model=tiny"'), names)
    del sys.modules["dates"]
    responses = ("2001-02-03", "2001-03-02", "2001-02-03 or 2001-03-02")
    assert [names["fields_right"](each, "2001-02-03").reward for each in responses] == [1, 0.5, 0]
    assert names["run"].status == "finished"


def test_the_api_references_examples_run(project):
    evaluating, training, *classes = examples("api.md", "python")
    rows = [{"prompt": f"say {number}", "answer": str(number)} for number in range(30)]
    names = {name: getattr(baton, name) for name in baton.__all__}
    names |= {"baton": baton, "rows": rows, "my_function": lambda response: len(response), "__name__": __name__}
    exec(training.replace('"steps=20"', f'*{SMALL}, "steps=1"'), names)
    assert 0 <= eval(evaluating.replace('"eval.samples=4"', f'*{SMALL}, "eval.samples=4"'), names) <= 1
    exec("\n".join(classes), names)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("BestOnly", "Reinforce"):
            patch.setitem(globals(), name, names[name])
        own = [f"algo.advantage._target_={__name__}.BestOnly", f"algo.loss._target_={__name__}.Reinforce"]
        guessing = baton.train(
            *SMALL, *own, "steps=1", model="tiny", data=rows, env=names["Guess"](), reward=names["Brevity"]()
        )
    assert guessing.metrics[1]["env/turns"] > 1
    assert guessing.metrics[1]["optim/grad_norm"] > 0
    counter = names["Counter"]()
    assert [counter.call(2), counter.call(3)] == [2, 5]


@pytest.mark.slow
@pytest.mark.parametrize("text", examples("sweeps.md", "yaml"), ids=["search", "adastop"])
def test_a_sweep_file_of_the_manual_runs(project, text):
    Path("study.yaml").write_text(text)
    few = (
        ["sweep.max_rounds=1", "sweep.seeds_per_round=4"]
        if "adastop" in text
        else ["sweep.trials=2", "sweep.final_seeds=0"]
    )
    assert command("sweep=study.yaml", "model=tiny", "data=toy", "steps=1", *SMALL[1:], *few, "run_dir=study") == 0
    assert len(list(project.glob("study/**/run.json"))) == (8 if "adastop" in text else 2)


def test_the_site_file_of_the_manual_sets_the_hardware(project):
    (text,) = examples("cluster.md", "yaml")
    Path("conf/site").mkdir(parents=True)
    Path("conf/site/slurm.yaml").write_text(yaml.safe_dump(yaml.safe_load(text)))
    hardware = compose(["hardware=slurm"], [project / "conf"]).config["hardware"]
    assert (hardware["partition"], hardware["driver"]["partition"]) == ("preemptible", "cpu")
