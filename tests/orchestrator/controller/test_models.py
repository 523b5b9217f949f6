"""Critics, references and teachers in a real run, and every method that has a state."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from components.models.loading import load_model
from components.models.spec import ModelSpec
from components.types import AuxiliaryBatch, Group
from components.types.needs import Need
from orchestrator.config.job import check
from tests.episodes import episode
from tests.gradients import config_of, controller_for, take_update
from tests.runs import QUICK, RANDOM, SHARD, assert_same_run, command, train
from tests.small_models import nudge

pytestmark = pytest.mark.usefixtures("project")
FEW_TASKS = ("data.problems=26", "data.validation_size=20", "data.test_size=0")
WITH_STATE = {
    "own critic": "algo=ppo algo.critic.warmup=1 algo.beta=0.1 algo/kl_control=adaptive algo.kl_control.horizon=20",
    "value head": "algo=pf_ppo algo/critic=value_head algo/value_loss=hl_gauss model.lora.rank=4",
    "reset": "algo=prorl algo.beta=0.1 algo.reference.every=2 algo/loss=clip_cov",
    "average": "algo=remax algo.beta=0.1 algo/reference=moving_average algo.reference.share=0.5 model.lora.rank=4",
    "history": "algo=dcpo algo/regularisers=[aent,aer] algo.regularisers.aent.warmup=2 algo.regularisers.aer.target=2",
    "retired tasks": "algo=scale_rl verifier=none curriculum.pass_rate=0.7",
}


@pytest.mark.parametrize("case", WITH_STATE)
def test_a_method_with_a_state_resumes_exactly(tmp_path, case):
    overrides = (*FEW_TASKS, *WITH_STATE[case].split(), "batch.updates=2", "eval.every=3")
    expected = train(tmp_path / "whole", *overrides, "steps=6")
    train(tmp_path / "parts", *overrides, "steps=3")
    assert_same_run(train(tmp_path / "parts", *overrides, "steps=6"), expected)


@pytest.mark.slow
def test_a_sharded_critic_and_reference_resume_on_one_rank(tmp_path):
    overrides = (
        "algo=ppo",
        "algo.beta=0.1",
        "algo/reference=moving_average",
        "algo.reference.share=0.5",
        "optim.eps=1e-3",
    )
    expected = train(tmp_path / "whole", *overrides, "steps=3").metrics()[-1]
    train(tmp_path / "parts", *overrides, "steps=2", "hardware.devices=2", "hardware.strategy=fsdp")
    found = train(tmp_path / "parts", *overrides, "steps=3").metrics()[-1]
    for name in ("critic/value", "critic/grad_norm", "policy/kl", "optim/grad_norm"):
        assert found[name] == pytest.approx(expected[name], rel=0.02), name


@pytest.mark.parametrize("critic", ["own_model", "value_head"])
def test_during_its_warm_up_the_critic_learns_and_the_policy_stands_still(tmp_path, critic):
    run = train(
        tmp_path / "run", "algo=ppo", f"algo/critic={critic}", "algo.critic.warmup=8", "steps=8", "batch.samples=16"
    )
    lines = run.metrics()
    assert lines[1]["critic/value"] == 0 and lines[8]["critic/value"] == pytest.approx(0.5, abs=0.2)
    start = load_model(ModelSpec("builtin:tiny"), torch.float32, seed=0).state_dict()
    torch.testing.assert_close(load_file(run.model_dir / "model.safetensors"), dict(start), rtol=0, atol=0)


def test_a_reset_makes_the_reference_the_policy_and_restarts_adamw(tmp_path):
    run = train(tmp_path / "run", "algo.beta=0.1", "algo/reference=reset", "algo.reference.every=3", "steps=5")
    assert [line["policy/kl"] > 0 for line in run.metrics()[1:]] == [False, True, True, False, True]
    state = load_file(run.path / "checkpoints" / "step_000005" / SHARD)
    assert state["policy/lm_head.weight/step"] == 2


def test_mirror_descent_restarts_adamw_after_every_step(tmp_path):
    run = train(tmp_path / "run", "algo=mirror_descent", "steps=2")
    assert not any(map(torch.any, load_file(run.path / "checkpoints/step_000002" / SHARD).values()))


@pytest.mark.parametrize(("reference", "rank"), [("soup", 0), ("soup", 4), ("moving_average", 0)])
def test_a_reference_is_the_stated_mixture_of_weights(saved_model, other_llama, reference, rank):
    path = [f"algo.reference.path={other_llama}"] if reference == "soup" else []
    typed = [f"model.path={saved_model('llama')}", f"model.lora.rank={rank}", f"algo/reference={reference}", *path]
    job = check(config_of(*typed, "algo.beta=0.1", "algo.reference.share=0.25"))
    mixed, other = (
        load_model(ModelSpec(str(each)), torch.float32, 0).eval() for each in (saved_model("llama"), other_llama)
    )
    with controller_for(job) as controller, torch.no_grad():
        trainer, said = controller.runtime.trainer, [episode([1, 2], [3, 4])]
        own = nudge(controller.runtime.trainer.policy)(said)
        trainer.end_step(1, {}, 0)
        found = trainer.models["reference"].outputs(said, [Need.LOGPROBS])[Need.LOGPROBS]
        assert controller.runtime.trainer.policy(said).equal(own)
        for ours, theirs in zip(
            mixed.parameters(), (other if path else controller.runtime.trainer.policy).parameters(), strict=True
        ):
            ours.copy_(0.75 * ours + 0.25 * theirs)
        torch.testing.assert_close(found, mixed(torch.tensor([[1, 2, 3]])).logits[0].log_softmax(1)[[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("algo=kdrl algo.teacher.path=./renamed", "another vocabulary than the policy"),
        ("algo=kdrl algo.teacher.path=./missing", "Check algo.teacher.path"),
        ("algo.beta=0.1 algo/reference=soup algo.reference.path=./llama", "cannot be averaged"),
    ],
)
def test_another_model_that_does_not_fit_is_refused(project, capsys, saved_model, typed, message):
    shutil.copytree(saved_model("llama"), project / "llama")
    file = shutil.copytree(saved_model("llama"), project / "renamed") / "tokenizer.json"
    tokenizer = json.loads(file.read_text())
    words = tokenizer["model"]["vocab"]
    words["1"], words["2"] = words["2"], words["1"]
    file.write_text(json.dumps(tokenizer))
    assert command(*QUICK, *RANDOM, *typed.split()) == 2
    assert message in capsys.readouterr().err


def test_where_no_group_has_signal_refills_end_and_the_run_says_why(tmp_path, capsys):
    run = train(tmp_path / "run", "filter=dynamic_sampling", "reward._target_=tests.own_components.constant", "steps=1")
    line = run.metrics()[1]
    assert (line["filter/rounds"], line["filter/groups"], line["tokens/trained"], line["train/no_signal"]) == (
        10,
        0,
        0,
        1,
    )
    assert "(dynamic_sampling) left nothing of 40 sampled groups" in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize("rollout", ["async", "partial_rollout", "segment_rollout"])
def test_refills_and_greedy_baselines_work_with_carried_rollouts(tmp_path, rollout):
    overrides = ("algo=remax", "filter=dynamic_sampling", f"rollout={rollout}", "batch.samples=2", "eval.every=0")
    expected = train(tmp_path / "whole", *overrides)
    assert [line["filter/groups"] for line in expected.metrics()[1:]] == [4] * 4
    assert max(line["filter/rounds"] for line in expected.metrics()[1:]) > 1
    train(tmp_path / "parts", *overrides, "steps=2")
    assert_same_run(train(tmp_path / "parts", *overrides), expected)


def test_an_auxiliary_batch_moves_the_policy_and_not_the_critic():
    job = check(config_of("algo=ppo", "algo.critic.warmup=0"))
    with controller_for(job) as controller:
        task = controller.runtime.splits.train[0]
        auxiliary = AuxiliaryBatch(
            [Group(task, [controller.runtime.sampler.demonstration(task, "7", 0)])], own_step=False
        )
        metrics = take_update(controller, [], [auxiliary])
        assert (
            "critic" in controller.runtime.trainer.optimisers
            and metrics["optim/grad_norm"] > 0 == metrics["critic/grad_norm"]
        )


@pytest.mark.parametrize("algo", ["grpo", "simpo", "kto", "nft"])
def test_an_auxiliary_batch_is_imitated_whatever_the_algorithms_loss(algo):
    job = check(config_of(f"algo={algo}", "algo/aggregation=token_mean", "rollout=group"))
    with controller_for(job) as controller:
        task = controller.runtime.splits.train[0]
        shown = controller.runtime.sampler.demonstration(task, "7", 0)
        expected = -controller.runtime.trainer.policy([shown]).mean().item()
        metrics = take_update(controller, [], [AuxiliaryBatch([Group(task, [shown])])])
        assert metrics["optim/loss"] == pytest.approx(expected)
