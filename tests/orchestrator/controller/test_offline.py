"""Supervised, preference and reward-model runs, and guided decoding."""

import json
import math

import pytest
import torch
from transformers import AutoModelForCausalLM

import baton
from components.data.file import File
from components.engines.native.guided import Rescored
from components.models.policy import Policy
from components.types import Episode
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.controller.eval_run import _kept_samples
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import RunFolder
from tests.gradients import update_gradients
from tests.plans import TEXT
from tests.runs import QUICK, assert_resumes, command, train

OFFLINE = ("sft", "dpo", "ipo", "simpo", "kto", "rpo", "a_lol", "oreo", "hypo", "bradley_terry", "odin", "gpm")
ONLINE = ("online_dpo", "xpo", "inpo", "nash_md", "rto", "on_policy_distill")
IN_CI = ("dpo", "oreo", "hypo", "odin", "nash_md", "on_policy_distill")
LEARNING = ("batch.prompts=32", "eval.problems=100", "checkpoint.every=0", "eval.generate=false")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in IN_CI else pytest.mark.slow) for name in (*OFFLINE, *ONLINE)]
)
def test_it_trains_and_resumes_bit_for_bit(project, name, other_llama):
    run = train(project / "run", f"algo={name}", f"algo.teacher.path={other_llama}", "data.problems=410")
    assert all(line["optim/grad_norm"] > 0 and math.isfinite(line["optim/loss"]) for line in run.metrics()[1:])
    assert_resumes(run)


def test_supervised_training_lowers_the_held_out_loss_and_its_model_starts_grpo(project):
    first = train(project / "sft", "algo=sft", "steps=30", "eval.every=30", *LEARNING)
    before, after = (line["eval/loss"] for line in first.metrics() if "eval/loss" in line)
    assert after < before / 4
    assert command("compare", first.path) == 0
    compared = json.loads((first.path / "compare" / "comparison.json").read_text())
    assert (compared["metric"], compared["lower_is_better"]) == ("eval/loss", True)
    second = train(project / "grpo", f"model.path={first.model_dir}", "steps=1", "eval.problems=50")
    assert second.metrics()[0]["eval/pass_at_1"] > 0.6


def test_the_pairs_metrics_leave_ties_out():
    _, metrics = update_gradients(["algo=online_dpo"], [[1, 0], [1, 1], [0, 0], [0, 0]])
    assert metrics["pair/share"] == pytest.approx(0.25) and metrics["pair/accuracy"] in (0, 1)
    assert "pair/accuracy" not in update_gradients(["algo=online_dpo"], [[1, 1]])[1]


def test_the_reference_reads_each_pair_once_in_a_run(project, monkeypatch):
    read, forward = [], Policy.forward
    monkeypatch.setattr(Policy, "forward", lambda self, batch, key: read.extend(batch) or forward(self, batch, key))
    small = ("data.problems=8", "data.validation_size=4", "data.test_size=0")
    lines = train(project / "run", "algo=dpo", "steps=6", "eval.generate=false", *small).metrics()
    assert len(read) == 2 * 8
    assert (lines[0]["eval/loss"], lines[0]["eval/pair_accuracy"]) == (pytest.approx(math.log(2)), 0.5)
    assert lines[-1]["pair/margin"] > 0


@pytest.mark.parametrize(
    ("name", "lora"), [("bradley_terry", 0), ("odin", 4), ("gpm", 0)], ids=lambda value: str(value)
)
def test_a_trained_reward_model_plugs_in_and_ranks_as_it_did_in_training(project, name, lora):
    rows = [{"prompt": f"q{n}", "chosen": f"{n % 7}y" + "." * (n % 2), "rejected": f"{n % 5}n."} for n in range(60)]
    (project / "pairs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    words = [word for word in QUICK if word != "data=toy"] + ["data=file", "data.path=pairs.jsonl", "optim.lr=2e-3"]
    words += ["data.validation_size=12", "eval.problems=12", "batch.prompts=8", f"model.lora.rank={lora}"]
    assert command(*words, f"algo={name}", "steps=12", "eval.every=12", "run_dir=scorer") == 0
    run = RunFolder(project / "scorer")
    last, tasks = run.metrics()[-1], check(run.config()).data.load().validation
    assert last["eval/loss"] < run.metrics()[0]["eval/loss"]
    longer = [len(task.columns["chosen"]) - len(task.columns["rejected"]) for task in tasks]
    assert last["eval/pair_shorter_wins"] == pytest.approx(sum(1 if more < 0 else 0.5 for more in longer) / 12)

    chosen = "preference_model" if name == "gpm" else "reward_model"
    scorer = check(compose([f"reward={chosen}", f"reward.model.path={run.path}", "data=toy"]).config).scorer()
    episodes = [Episode(task, response=task.columns[side]) for task in tasks for side in ("chosen", "rejected")]
    rewards = torch.tensor([score.reward for score in scorer.reward.score(episodes)]).view(-1, 2)
    margins = rewards[:, 0].logit() if name == "gpm" else rewards[:, 0] - rewards[:, 1]
    assert margins.mean().item() == pytest.approx(last["eval/pair_margin"], rel=0.02, abs=1e-4)
    assert last["eval/pair_accuracy"] == pytest.approx((margins > 0).float().mean().item())


def evaluate(project, *words):
    settings = ("eval.temperature=0", "eval.problems=6", "reward=exact", f"run_dir={project / 'eval'}")
    assert command("eval", *QUICK, *settings, *words) == 0
    return list(read_lines(RunFolder(project / "eval").eval_file("test", 0)))


def test_rast_decodes_from_the_sum_of_three_models_logits(project, saved_model, other_llama):
    paths = saved_model("qwen3"), other_llama, saved_model("llama")
    words = [
        f"{key}={path}"
        for key, path in zip(("model.path", "decoder.trained_path", "decoder.base_path"), paths, strict=True)
    ]
    problems = evaluate(project, "decoder=rast", "decoder.weight=0.7", *words)
    large, trained, base = map(AutoModelForCausalLM.from_pretrained, paths)
    for problem in problems:
        tokens = TEXT.tokens(problem["prompt"])
        for _ in range(count := problem["samples"][0]["tokens"]):
            logits = [model(torch.tensor([tokens])).logits[0, -1] for model in (large, trained, base)]
            tokens.append(int((logits[0] + 0.7 * (logits[1] - logits[2])).argmax()))
        assert problem["samples"][0]["response"] == TEXT.decode(tokens[-count:])


def test_args_adds_the_reward_to_the_top_k_logits():
    class Fixed:
        def start(self, prompts, pictures=()):
            return torch.tensor([[1.0, 3.0, 2.0]])

    logits = Rescored(Fixed(), lambda continuations: [10.0 * said[-1] for _, said in continuations], 2, 0.5).start(
        [(7,)]
    )
    assert logits.tolist() == [[-math.inf, 3 + 5, 2 + 10]]


def test_args_steers_an_untrained_model_to_the_answer(project):
    problems = evaluate(project, "decoder=args", "decoder.reward=exact", "decoder.k=11", "decoder.weight=50")
    assert [problem["samples"][0]["correct"] for problem in problems] == [True] * 6


def test_args_gives_the_same_responses_when_the_cache_is_full(project, monkeypatch):
    started, start = [], Rescored.start
    monkeypatch.setattr(Rescored, "start", lambda self, read, *more: started.extend(read) or start(self, read, *more))
    words = ("decoder=args", "decoder.reward._target_=tests.own_components.length", "decoder.weight=50")
    words += ("engine=native", "sampling.max_tokens=60")
    roomy = evaluate(project / "roomy", *words)
    assert len(started) == 6
    assert evaluate(project / "full", *words, "engine.cache_tokens=200") == roomy and len(started) > 12


def test_args_decodes_further_sets_and_the_main_evaluation_stays_the_default(project):
    rows = [{"prompt": "say 1", "answer": "1"}]
    words = ("decoder=args", "decoder.reward=exact", "eval.sets.sums=arithmetic", "eval.problems=2")
    run = baton.evaluate(*words, "tracking.enabled=false", "sampling.max_tokens=2", model="tiny", data=rows)
    assert [problem["prompt"] for problem in run.evaluation()] == ["say 1"]
    assert run.evaluation("set-sums")


def test_kept_samples_have_the_tools_that_they_were_sampled_with(project):
    tools = [{"type": "function", "function": {"name": "tide", "description": "Looks it up.", "parameters": {}}}]
    rows = [{"prompt": "Tide?", "answer": "6", "tools": tools}]
    (project / "rows.jsonl").write_text(json.dumps(rows[0]))
    (task,) = File(str(project / "rows.jsonl"), validation_size=0, test_size=0).load().train
    sample = {"stop_reason": "stop", "response": "6", "reward": 1.0, "correct": True}
    (kept,) = _kept_samples([task], [{"samples": [sample]}], "best")
    (project / "kept.jsonl").write_text(json.dumps(kept))
    assert list(File(str(project / "kept.jsonl"), validation_size=0, test_size=0).load().train[0].tools) == tools


@pytest.mark.parametrize("method", ["shaper=[laser_d]", "curriculum=greedy_failure"])
def test_a_method_that_samples_is_refused_before_a_run_on_given_responses_starts(project, capsys, method):
    assert command("model=tiny", "data=toy", "algo=dpo", method, "run_dir=run") == 2
    assert "A method that samples cannot serve" in capsys.readouterr().err and not (project / "run").exists()
