"""Every shipped reward in a run, and the watch on it."""

import re
import shutil

import pytest

from components.types import Score
from orchestrator.config.compose import compose
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import RunFolder
from tests.algorithms import GROUPS
from tests.judges import save_scoring_model
from tests.methods import WITH_IMAGES
from tests.runs import QUICK, assert_resumes, command, train

SHORT = [word for word in QUICK if word != "data=toy"]
SHORT += ["steps=2", "checkpoint.every=1", "batch.prompts=2", "batch.samples=2", "eval.problems=2"]
JUDGED = ("judge", "rubric", "tournament_rank", "next_segment")
MODELLED = {
    "reward_model": ("model", "ForSequenceClassification"),
    "mixture_of_judges": ("base.model", "ForSequenceClassification"),
    "process_reward": ("model", "ForTokenClassification"),
    "regularized_relevance": ("model", ""),
    "reseek": ("reranker", "ForSequenceClassification"),
}
NOT_BY_RULE = (*JUDGED, *MODELLED, "random", "inverted", "format", "reference_probability", "cooper", "rlac", "router")
IN_CI = ("code", "mixed", "tournament_rank", "process_reward", "reference_probability")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in IN_CI else pytest.mark.slow)
        for name in GROUPS["reward"]
        if name not in ("custom", "none", "env", "preference_model", "model_head")  # With other tests.
    ],
)
def test_it_trains_on_its_own_data_and_resumes(project, name):
    if name in ("code", "sql_partial", "puzzle") and not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    words = ["reward.judge.model=builtin:tiny"] if name in JUDGED else []
    words += ["model=tiny_vision", "data.problems=40"] if name in WITH_IMAGES else []
    if name in MODELLED:
        key, kind = MODELLED[name]
        words = [f"reward.{key}.path={save_scoring_model(kind, project / 'scorer')}"]
    assert command(*SHORT, f"reward={name}", *words, "run_dir=run") == 0
    run = RunFolder(project / "run")
    assert [(line["reward/mean"] is None, line["score/errors"]) for line in run.metrics()[1:]] == [(False, 0)] * 2
    earned = run.record()["reward_check"]
    if name not in NOT_BY_RULE:
        assert earned.pop("the reference") > max(earned.values())
    assert_resumes(run)


def test_a_choice_stands_wherever_a_reward_or_data_does():
    typed = ["reward=mixed", "reward.domains.qa.metric=f1", "reward.domains.math=null", "reward.domains.sums=brier"]
    config = compose([*typed, "reward.domains.sums.base=exact", "watch=math", "data.sources.sums=toy"]).config
    domains = config["reward"]["domains"]
    assert (domains["math"], domains["qa"]["metric"]) == (None, "f1")
    assert domains["sums"]["base"] == compose(["reward=exact"]).config["reward"]
    assert (config["watch"], config["data"]["sources"]["sums"]["digits"]) == (compose([]).config["reward"], [1])


def test_a_suggestion_gives_way_to_the_command_line_and_to_the_algorithm():
    assert compose(["reward=code"]).choices["data"] == "code"
    assert compose(["data=toy", "reward=code"]).choices["data"] == "toy"
    assert [
        compose([f"algo={name}", "rollout=entropy_tree"]).choices["algo/advantage"] for name in ("dapo", "ppo")
    ] == [
        "tree",
        "gae",
    ]
    assert (
        "share"
        not in compose(["shaper=[laser,consistency_bonus]", "algo/reference=frozen"]).config["algo"]["reference"]
    )


def contains(response, answer):
    return answer in response


def test_the_check_names_the_tricks_that_a_loose_reward_pays_for(project, capsys):
    run = train(project / "run", "reward=custom", f"reward._target_={__name__}.contains", "steps=1")
    assert "as much as the reference is earned by the prompt repeated, every option listed." in capsys.readouterr().out
    assert run.record()["reward_check"]["nothing"] == 0


def after_hashes(solution_str, ground_truth):
    return float(solution_str.endswith(f"#### {ground_truth}"))


def test_a_reward_that_asks_for_a_format_is_not_said_to_pay_for_tricks(project, capsys):
    train(project / "run", "reward=custom", f"reward._target_={__name__}.after_hashes", "steps=1")
    said = capsys.readouterr().out
    assert "The reference earns the same as nothing" in said
    assert "Take care" not in said


def brevity(response):
    return Score(1 / (1 + len(response)), confidence=1 / (1 + len(response)))


def has_digits(response):
    return bool(re.search(r"\d", response))


def test_a_reward_that_rises_while_the_watched_one_falls_is_reported(project, capsys):
    words = ["reward=custom", f"reward._target_={__name__}.brevity", f"watch._target_={__name__}.has_digits"]
    words += ["steps=10", "batch.prompts=16", "batch.samples=16", "optim.lr=1e-3", "eval.kl=true", "eval.samples=16"]
    run = train(project / "run", *words)
    assert re.search("The reward may be hacked: over .* the watched reward fell", capsys.readouterr().err)
    first, *_, last = run.metrics()
    assert (abs(first["eval/kl"]) < 1e-5, last["eval/kl"] > 0.05, last["eval/watch"] < first["eval/watch"]) == (
        True,
    ) * 3
    assert "watch" in next(read_lines(run.eval_file("validation", 10)))["samples"][0]
    assert command("compare", run.path) == 0
    assert "may have been hacked" in capsys.readouterr().err
    page = (run.path / "compare/report.html").read_text()
    assert all(words in page for words in ("Reliability", "weighted vote", "KL at peak"))
    assert command("eval", *QUICK, *words[:2], "eval.samples=4", "run_dir=evaluated") == 0
    assert re.search(r"(?s)Chosen by confidence.*best of 4.*weighted vote.*ECE", capsys.readouterr().out)


def test_training_goes_on_when_code_passes_its_limits(project, monkeypatch):
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    monkeypatch.setattr("components.rewards.code._code", lambda response: "while True: print('x' * 999)")
    words = ("eval.every=0", "guard.patience=1", "guard.check_reward=0")  # The reference is made to overrun too.
    assert command(*SHORT, "reward=code", *words, "run_dir=run") == 0
    assert [(line["reward/mean"], line["score/timeouts"]) for line in RunFolder(project / "run").metrics()[1:]] == [
        (0, 4)
    ] * 2
