"""A user's files and functions in a whole run."""

import pytest

from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import RunFolder
from tests.runs import QUICK, RANDOM, command

SHORT = [*(word for word in QUICK if word != "data=toy"), "data=file", "steps=2", "sampling.max_tokens=4"]


def save(path, numbers):
    path.write_text("question,answer\n" + "".join(f"Twice {number}?,{2 * number}\n" for number in numbers))


def of_trl(completions, answer, trainer_state, log_metric, log_extra, **rest):
    log_metric("progress", trainer_state.global_step / trainer_state.max_steps)
    log_metric("epoch", trainer_state.epoch)
    log_extra("half", [each // 2 for each in answer])
    return [len(text) for text in completions]


def make_reward(function):
    return {"trl": of_trl}[function]


def samples_by_prompt(run, split, step):
    return {problem["prompt"]: len(problem["samples"]) for problem in read_lines(run.eval_file(split, step))}


def test_trls_function_follows_the_run_and_repeated_validation_rows_are_samples(project):
    save(project / "train.csv", range(8))
    save(project / "dev.csv", [20, 21] * 3)
    (project / "made.py").write_text("from tests.orchestrator.controller.test_users_data import make_reward\n")
    words = ["data.path=train.csv", "data.validation_path=dev.csv", "eval.samples=2", "verifier=exact"]
    assert command(*SHORT, *words, "reward._target_=made.make_reward", "reward.function=trl", "run_dir=run") == 0
    run = RunFolder(project / "run")
    assert [(line["reward/progress"], line["reward/epoch"]) for line in run.metrics()[1:]] == [(0, 0), (0.5, 0.5)]
    assert all(line["prompt"] == f"Twice {line['notes']['half']}?" for line in read_lines(run.rollouts_file))
    assert samples_by_prompt(run, "validation", 2) == {"Twice 20?": 6, "Twice 21?": 6}
    assert "eval/pass_at_6" in run.metrics()[-1]


def test_repeats_in_a_lone_file_are_samples_when_it_is_evaluated_but_not_when_it_is_trained_on(project):
    save(project / "all.csv", [*range(10)] * 3)
    assert command(*SHORT, *RANDOM, "data.path=all.csv", "run_dir=run") == 0
    assert set(samples_by_prompt(RunFolder(project / "run"), "validation", 2).values()) == {1}
    assert command("eval", *SHORT, *RANDOM, "data.path=all.csv", "eval.problems=null", "run_dir=eval") == 0
    assert list(samples_by_prompt(RunFolder(project / "eval"), "all", 0).values()) == [3] * 10


def test_a_reference_that_the_reward_refuses_is_skipped_on_request(project, capsys):
    save(project / "train.csv", range(8))
    with (project / "train.csv").open("a") as file:
        file.write("Which article?,the\n")
    words = [*SHORT, "data.path=train.csv", "reward=qa", "verifier=exact", "steps=1", "eval.every=0"]
    assert command(*words, "run_dir=refused") != 0
    assert "data.bad_rows=skip" in " ".join(capsys.readouterr().err.split())
    assert command(*words, "data.bad_rows=skip", "run_dir=run") == 0
    assert "train.csv, line 10" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("words", "limit"),
    [
        (["data=aime"], 8192),
        ([], 2048),
        (["eval.max_tokens=3000"], 3000),
        (["data=aime", "episode.max_tokens=100"], 100),
    ],
)
def test_an_episode_has_room_for_the_longest_reply_unless_its_own_limit_is_set(words, limit):
    job = check(compose(["env=python_maths", *words]).config)
    assert job.episode.max_tokens == job.longest_response == limit
