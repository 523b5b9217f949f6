"""What holds for every curriculum, guidance, rollout strategy, filter and shaper."""

import json
import math

import pytest
import torch

from components.rollouts.base import GroupRequest, Hint
from components.types import AuxiliaryBatch, Group, Source
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.config.preparing import prepare
from orchestrator.processes.rank import work
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import RunFolder
from orchestrator.trainer.layout import RankLayout
from tests.gradients import config_of, controller_for, take_update
from tests.methods import CARRYING, CHOICES, COMMON, together, words_for
from tests.runs import QUICK, assert_resumes, command, forks, train
from tests.small_models import assert_same_gradients

ALGORITHMS = ("grpo", "ppo", "dapo")
MIXES = [(choices, ALGORITHMS[number % 3]) for number, choices in enumerate(together())]
slow = pytest.mark.slow


def assert_trains(run):
    lines = run.metrics()[1:]
    assert all(math.isfinite(value) for line in lines for value in line.values() if value is not None)
    assert any(line.get("optim/grad_norm") for line in lines)
    assert all(line.get("policy/gap", 0) < 1e-3 and not line.get("optim/skipped") for line in lines)


def label(value):
    return "+".join(name for _, name in value) if isinstance(value, list) else value


@pytest.mark.parametrize(
    ("choices", "algo"),
    [*MIXES, *(pytest.param([choice], algo, marks=slow) for choice in CHOICES for algo in ALGORITHMS)],
    ids=label,
)
def test_it_trains_and_resumes_bit_for_bit(project, choices, algo):
    run = train(project / "run", f"algo={algo}", *words_for(choices, project))
    assert_trains(run)
    if choices[0][1] not in CARRYING and (algo == "grpo" or len(choices) > 1):
        assert_resumes(run)


@pytest.mark.parametrize(
    "cases",
    [
        [choices for choices, _ in MIXES[1::4]],
        pytest.param([[choice] for choice in CHOICES if choice[1] not in CARRYING], marks=slow),
    ],
    ids=["mixed", "each"],
)
@pytest.mark.integration
def test_one_rank_and_two_make_the_same_choices(project, cases):
    words = [words_for(choices, project) for choices in cases]
    shared = [RunFolder(project / f"two_{number}") for number in range(len(cases))]
    for number, (folder, own) in enumerate(zip(shared, words, strict=True)):
        prepare(
            folder, compose([*QUICK, *own, "hardware.devices=2", f"hardware.strategy={('ddp', 'fsdp')[number % 2]}"])
        )
    ranks = [forks.Process(target=_work_through, args=(shared, rank), daemon=True) for rank in range(2)]
    for process in ranks:
        process.start()
    alone = [train(project / f"one_{number}", *own) for number, own in enumerate(words)]
    for process in ranks:
        process.join(900)
    assert [process.exitcode for process in ranks] == [0, 0]
    for choices, one, two in zip(cases, alone, shared, strict=True):
        sampled = [
            [(line["task_id"], line["response"]) for line in read_lines(run.rollouts_file)] for run in (one, two)
        ]
        assert sampled[0] == sampled[1], choices
        assert one.history_file.read_bytes() == two.history_file.read_bytes(), choices


def _work_through(folders, rank):
    for folder in folders:
        assert work(folder, RankLayout(rank, 2, rank, 2, (folder.path / ".rendezvous").as_uri())) == 0


@pytest.mark.vllm
@pytest.mark.parametrize("number", [3, *(pytest.param(n, marks=slow) for n in range(len(MIXES)) if n != 3)])
def test_it_trains_on_vllm(project, number):
    pytest.importorskip("vllm")
    choices, algo = MIXES[number]
    assert_trains(train(project / "run", f"algo={algo}", "engine=vllm", *words_for(choices, project), "steps=3"))


def gradient_of(words, make):
    """Of one update on what `make(plan)` gives, a batch and auxiliary, and what the plain formula beside it gives."""
    job = check(config_of(*words))
    with controller_for(job) as controller:
        controller.runtime.sync_weights(0)
        groups, auxiliary, formula = make(controller.plan(1))
        weights, found = controller.runtime.trainer.policy.trainable(), []
        formula(controller.runtime.trainer.policy).backward()
        expected = {name: weight.grad.clone() for name, weight in weights.items()}
        controller.runtime.trainer.optimisers["policy"].zero_grad()
        controller.runtime.trainer.optimisers["policy"].adamw.register_step_post_hook(
            lambda *unused: found.append({name: weight.grad.clone() for name, weight in weights.items()})
        )
        take_update(controller, groups, auxiliary)
    assert_same_gradients(found[0], expected)


@pytest.mark.parametrize("source", [Source.BORROWED, Source.ADOPTED])
def test_a_hidden_hint_weights_the_gradient_as_its_source_says(source):
    def make(plan):
        (group,) = plan.sampler.sample(
            [GroupRequest(*plan.draw(1), [1], plan.decoding, [Hint(" 12345", source=source)])]
        )
        (episode,) = group.episodes
        episode.reshape(2.0, "test")
        hinted = torch.tensor([episode.logprobs[position] for position in episode.sampled])

        def formula(policy):
            logprobs = policy([episode])
            assert (logprobs - hinted).abs().max() > 1e-3
            return -2 * ((logprobs - hinted).exp() if source == Source.BORROWED else logprobs).mean()

        return [group], [], formula

    gradient_of(["algo/advantage=reward", "algo/correction=tis", "algo.loss.eps_high=99"], make)


def test_an_auxiliary_batch_that_joins_the_update_adds_its_own_mean_and_a_hint_has_no_gradient():
    def make(plan):
        (task,) = plan.draw(1)
        (group,) = plan.sampler.sample([GroupRequest(task, [1], plan.decoding, [Hint("12", "response")])])
        group.episodes[0].reshape(2.0, "test")
        shown = [plan.sampler.demonstration(task, text, seed) for seed, text in enumerate(("1", "2345"))]
        assert group.episodes[0].length == len(group.episodes[0].tokens) - len(task.prompt) - 2
        auxiliary = [AuxiliaryBatch([Group(task, shown)], own_step=False)]
        return [group], auxiliary, lambda policy: -2 * policy(group.episodes).mean() - 0.5 * policy(shown).mean()

    gradient_of(["algo/advantage=reward", "guidance=irt_hint", "guidance.imitation=0.5"], make)


def test_evaluation_sees_no_hint_and_hinted_successes_are_logged_apart(project):
    words = [
        "reward=exact",
        "verifier=auto",
        "data.digits=[4]",
        "sampling.max_tokens=5",
        "optim.lr=0",
        "batch.samples=32",
    ]
    plain, hinted = (train(project / name, f"guidance={name}", *words, "steps=1") for name in ("none", "irt_hint"))
    assert hinted.eval_file("validation", 1).read_bytes() == plain.eval_file("validation", 1).read_bytes()
    line = hinted.metrics()[1]
    assert (line["guidance/hinted_accuracy"] > 0, line["train/accuracy"] or 0) == (True, 0)
    assert not any(visit["correct"] for visit in read_lines(hinted.history_file))
    assert next(read_lines(hinted.rollouts_file))["aid"] == "hint"


@pytest.mark.parametrize(
    "words", [["filter=dynamic_sampling"], ["curriculum=greedy_failure", "rollout=partial_rollout"]]
)
def test_a_run_with_nothing_to_train_on_ends_with_its_reason(project, capsys, words):
    always = ["reward=random", "reward.probability=1", "verifier=none", "guard.max_idle=3", "steps=50"]
    run = train(project / "run", *words, *always, code=1)
    assert "For 3 steps in a row, the curriculum and filters left nothing" in capsys.readouterr().err
    assert (run.record()["status"], (run.path / "checkpoints/step_000003").is_dir()) == ("failed", True)


def test_a_token_budget_counts_what_was_discarded_and_ends_the_run(project):
    run = train(project / "run", *COMMON, "curriculum=greedy_failure", "filter=dynamic_sampling", "token_budget=200")
    *_, before, last = run.metrics()
    assert before["tokens/total"] < 200 <= last["tokens/total"]
    assert (last["step"] < 6, "eval/pass_at_1" in last, run.model_dir.is_dir()) == (True, True, True)
    groups = sum(visit["attempts"] for visit in read_lines(run.history_file) if visit["step"] == last["step"])
    assert last["tokens/generated"] > groups * last["length/mean"]
    assert 0 < last["tokens/useful_share"] < 1


def test_a_profile_is_data_for_a_curriculum_and_a_run_is_history_for_another(project):
    assert command("profile", *QUICK, *COMMON, "eval.problems=null", f"run_dir={project / 'profile'}") == 0
    rows = [json.loads(line) for line in (project / "profile/profile.jsonl").read_text().splitlines()]
    assert (len(rows), {row["attempts"] for row in rows}) == (12, {8})
    file = ["data=file", f"data.path={project / 'profile/profile.jsonl'}", "data.validation_size=0", "data.test_size=0"]
    words = [*COMMON[:3], *file, "sampling.max_tokens=6", "eval.every=0", "batch.prompts=3"]
    easy = ["curriculum=easy_to_hard", "curriculum.column=difficulty", "curriculum.first=0.25"]
    pilot = train(project / "pilot", *words, *easy)
    first = {line["prompt"] for line in read_lines(pilot.rollouts_file) if line["step"] == 1}
    rates = sorted((row["pass_rate"] for row in rows), reverse=True)
    assert sorted((row["pass_rate"] for row in rows if row["prompt"] in first), reverse=True) == rates[:3]
    chosen = train(
        project / "chosen", *words, "curriculum=historical_variance", f"curriculum.history_path={pilot.path}"
    )
    assert len({visit["task_id"] for visit in read_lines(chosen.history_file)}) == 1
    assert command("compare", pilot.path, chosen.path, "--metric", "reward/mean") == 0
    page = (pilot.path / "compare/report.html").read_text()
    assert all(words in page for words in ("Pass rate without hints", "share of the samples", "discarded ones counted"))


def test_asynchronous_rollouts_keep_their_bound_where_steps_take_uneven_batches(project):
    choices = [("rollout", "async"), ("filter", "adaptive_dynamic_sampling"), ("guidance", "adaptive_sft_rl")]
    run = train(
        project / "run", *words_for(choices, project), "rollout.max_staleness=1", "steps=12", "guidance.gamma=1"
    )
    lags = [line["staleness/max"] for line in run.metrics() if "staleness/max" in line]
    assert (len(lags) > 2, max(lags) <= 1) == (True, True)
