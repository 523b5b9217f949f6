"""Runs with further models, proposed tasks and searches."""

import json
import math
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from components.data.base import Splits
from components.data.held_out import HeldOut
from components.engines.base import Decoding
from components.engines.guides import TopSetOf
from components.errors import ConfigError
from components.rewards.exact import ExactReward
from components.rollouts.base import Admission
from components.types import Task
from components.types.needs import Old
from components.utils.hidden_statistics import MeanState, States
from orchestrator.config.job import check
from orchestrator.controller.task_pool import TaskPool
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import RunFolder
from tests.gradients import (
    MIXED,
    PLAIN,
    assert_same_updates,
    changed,
    config_of,
    controller_for,
    on_two_ranks,
    update_gradients,
)
from tests.methods import COMMON
from tests.roles import save_foreign_model, small_settings
from tests.runs import QUICK, assert_resumes, command, train
from tests.test_docs import block, write_blocks

CHAT = ("env=custom", "env._target_=tests.dialogues.Chatter", "episode.patience=null", "episode.max_turns=3")
CHAT += ("episode.max_turn_tokens=3", "sampling.max_tokens=12")
ANOTHER = ("reward=custom", "reward._target_=tests.roles.TeachesAnother", "models.other.loss=dpo")
ANOTHER += ("models.other.aggregation=seq_sum_token_mean",)
METHODS = {
    "cooper": (["reward=cooper", "reward.rule=random"], "reward_model"),
    "oreal": (["algo=oreal", "algo.train_policy_from=2"], "token_model"),
    "rlac": (["reward=rlac", "reward.checks.math=null", "reward.claim_tokens=3"], "critic"),
    "archer": (["algo=archer", *CHAT], "critic"),
    "sweet_rl": (["algo=sweet_rl", *CHAT], "critic"),
    "rlgf": (["algo=rlgf"], None),
    "aggrevated": (["algo=rlgf", "rollout=aggrevated"], "guide_critic"),
    "lols": (["algo=rlgf", "rollout=lols"], "guide_critic"),
    "d2lols": (["algo=rlgf", "rollout=d2lols"], "guide_critic"),
    "think_tuning": (["guidance=think_tuning"], None),
    "critique_rl": (["env=critique_rl", "env.actor_tokens=4", "env.verifier=exact", "env.revises=true"], None),
    "simulated_user": (["env=simulated_user", "episode.max_turn_tokens=2"], None),
    "router": (["env=router"], None),
    "absolute_zero": (["algo=absolute_zero"], None),
    "search_self_play": (["algo=search_self_play", "episode.max_turns=2"], None),
    "sws": (["algo=sws", "data.limit=4"], None),
    "spar": (["algo=spar"], "refiner"),
    "one_shot_cft": (["algo=one_shot_cft"], None),
    "effective_rank": (["algo=effective_rank", "algo.modifiers.effective_rank.stride=1"], None),
    "token_hidden_reward": (["algo=token_hidden_reward"], None),
    "novelty": (["shaper=novelty"], None),
    "deep_search": (["algo=deep_search"], None),
    "nlpo": (["algo=nlpo"], None),
    "vas": (["algo=vas"], "value"),
    "grace": (["algo=grace"], "discriminator"),
    "step_q": (["algo=step_q", *CHAT], "q_model"),
    **{name: ([f"algo={name}"], None) for name in ("dppo", "dppo_kl", "vespo", "gdpo", "max_rl", "top_entropy")},
    **{name: ([f"algo={name}"], None) for name in ("sdft", "sdpo", "orpo", "genarm")},
}
"""Each method's overrides, and the one of `models` that it trains."""
IN_CI = ("cooper", "archer", "lols", "spar", "one_shot_cft", "deep_search", "nlpo", "step_q", "critique_rl", "novelty")
ONLY_OTHER_MODELS = ("vas", "grace", "step_q")


def run_of(name, folder, *more):
    own = [*METHODS[name][0], *small_settings(name, folder)]
    common = [word for word in COMMON if not (own[0].startswith("reward=") and word.startswith("reward"))]
    if name == "spar":  # A model of bytes would never say Yes, which is a byte longer than No.
        own.append(f"models.refiner.path={save_foreign_model(folder / 'refiner', words=('Yes', 'No'))}")
    short = ("steps=4", "checkpoint.every=3", "eval.every=4", "eval.problems=2")
    return train(folder / name, *common, *short, *own, *more)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in IN_CI else pytest.mark.slow) for name in METHODS]
)
def test_it_trains_each_of_its_models_and_resumes_bit_for_bit(project, name):
    run, role = run_of(name, project), METHODS[name][1]
    lines = run.metrics()[1:]
    assert all(math.isfinite(value) for line in lines for value in line.values() if value is not None)
    assert all(value < 1e-3 for line in lines for key, value in line.items() if key.endswith("policy/gap"))
    assert any(line.get("optim/grad_norm") for line in lines) == (name not in ONLY_OTHER_MODELS)
    assert any("tokens/useful_share" in line for line in lines) == (name not in ONLY_OTHER_MODELS)
    assert not role or any(line.get(f"models/{role}/optim/grad_norm") for line in lines)
    assert [path.name for path in run.path.glob("models/*")] == [role] * bool(role)
    assert_resumes(run)
    files = [
        file.relative_to(run.path) for file in (*run.path.glob("models/*/*.safetensors"), *run.path.glob("tasks.*"))
    ]
    assert all((run.path / file).read_bytes() == (project / f"{name}_again" / file).read_bytes() for file in files)


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    return save_foreign_model(tmp_path_factory.mktemp("foreign"))


@pytest.mark.integration
def test_the_gradient_of_each_trained_model_is_the_same_on_one_rank_and_two(foreign, tmp_path):
    cases = [
        [*ANOTHER, f"models.other.path={foreign}"],
        [*ANOTHER, "model.lora.rank=4", "models.other.reference=moving_average", "models.other.reference.share=0.5"],
        ["rollout=vas"],
    ]
    configs = [config_of(*case, "optim.lr=0.1") for case in cases]
    spread = [
        changed(each, hardware={"strategy": how}, batch={"max_tokens": 30})
        for each in configs
        for how in ("ddp", "fsdp")
    ]
    results = on_two_ranks(tmp_path, [(config, MIXED) for config in spread])
    expected = [update_gradients(changed(config, **PLAIN)) for config in configs]
    assert [len(gradients) for gradients, _ in expected] == [3, 3, 3]  # The last has the policy, a body and a head.
    for own in results():
        for number, found in enumerate(own):
            assert_same_updates(found, expected[number // 2])


def test_a_step_of_one_model_leaves_the_other_and_its_optimiser_alone(project, foreign):
    words = [*ANOTHER, f"models.other.path={foreign}", "steps=2", "eval.every=0"]
    both = train(project / "both", *words)
    frozen = train(project / "frozen", *words, "models.other.loss=null")
    only_other = train(project / "other", *words, "algo.train_policy_from=null")

    def weights(folder):
        return load_file(folder / "model.safetensors")

    torch.testing.assert_close(weights(both.model_dir), weights(frozen.model_dir), rtol=0, atol=0)
    assert not frozen.roles_dir.exists() and "optim/loss" not in only_other.metrics()[-1]
    trained, start = weights(both.roles_dir / "other"), weights(foreign)
    assert all(not torch.equal(trained[name], start[name]) for name in start)
    assert both.metrics()[-1]["models/other/pair/margin"] > 0


def test_roles_share_the_policys_base_under_lora_and_are_exported_merged(project):
    words = [*ANOTHER, "model.lora.rank=4", "optim.lr=0.01"]
    with controller_for(check(config_of(*words))) as controller:
        own, other = (
            dict(controller.runtime.trainer.models[name].network.named_parameters())
            for name in ("policy", "models.other")
        )
        assert {name: own[name].data_ptr() == other[name].data_ptr() for name in own} == {
            name: "lora" not in name for name in own
        }
    run = train(project / "run", *words, "steps=2", "eval.every=0")
    assert command("export", run.path, "out", "--model", "other") == 0
    assert (project / "out/model.safetensors").read_bytes() == (run.roles_dir / "other/model.safetensors").read_bytes()
    assert command("export", run.path, "none", "--model", "othre") != 0
    with controller_for(check(config_of(*words))) as controller:
        controller.runtime.trainer.load(str(run.path / "checkpoints/step_000002"), {})
        role = controller.runtime.sampler.role("other")
        (expected,) = role.outputs([episode := role.encode("task 0", "yes yes")])
    logits = AutoModelForCausalLM.from_pretrained(project / "out")(torch.tensor([episode.tokens])).logits[0]
    found = [logits[place - 1].log_softmax(dim=0)[episode.tokens[place]].item() for place in episode.sampled]
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_model_with_another_tokenizer_generates_and_refuses_the_policys_tokens(foreign):
    with controller_for(check(config_of(f"models.other.path={foreign}"))) as controller:
        controller.runtime.sync_weights(0)
        policy, other = map(controller.runtime.sampler.role, ("policy", "other"))
        (episode,) = other.generate(["Hello"], [1], 6)
        assert other.text.decode(episode.tokens).startswith("Hello") and episode.tokens[:5] != policy.text.tokens(
            "Hello"
        )
        assert other.outputs([episode])[0] == pytest.approx(episode.of_sampled(episode.logprobs), abs=1e-4)
        with pytest.raises(ConfigError, match="another tokenizer"):
            other.outputs([policy.encode("Hello", "there")])
        with pytest.raises(ConfigError, match=r"models\.other\.head=1"):
            other.scores([("Hello", "there")])


def test_a_trained_models_engine_follows_its_updates(project):
    run = run_of("rlac", project, "models.critic.lr=0.03")
    lines = run.metrics()[1:]
    assert all(line["models/critic/policy/gap"] < 1e-4 for line in lines)
    assert any(line.get("role") == "critic" for line in read_lines(run.rollouts_file))


def test_plan_counts_each_model(project, capsys):
    def planned(*words):
        assert (
            command("plan", "model=qwen3-1.7b", "data=gsm8k", "engine=native", *words, "--gpu", "h200", "--json") == 0
        )
        return json.loads(capsys.readouterr().out)

    alone, trained = planned(), planned("rollout=vas")
    frozen = planned("models.other.generates=false")
    assert trained["disk_gb"] - alone["disk_gb"] == pytest.approx((4 * 12 + 4) * 1.72, rel=0.1)  # And the export.
    assert frozen["disk_gb"] == alone["disk_gb"]
    assert trained["parts"]["resident"]["models.value"] == pytest.approx(16 * 1.72, rel=0.01)
    assert frozen["parts"]["resident"]["models.other"] == pytest.approx(2 * 1.72, rel=0.01)
    assert trained["settings"]["engine.cache_tokens"] < frozen["settings"]["engine.cache_tokens"]
    assert frozen["settings"]["engine.cache_tokens"] < alone["settings"]["engine.cache_tokens"]


def test_hidden_states_are_the_models_own_whatever_the_batch(saved_model):
    path = saved_model("llama")
    with controller_for(check(config_of(f"model.path={path}", "batch.max_tokens=16"))) as controller:
        policy = controller.runtime.sampler.role("policy")
        episodes = [policy.encode("the same start", text) for text in ("and one end", "and another", "x")]
        states, means = (policy.outputs(episodes, key) for key in (States(), MeanState()))
        controller.runtime.sampler.measure(episodes, [Old(MeanState())])
    model = AutoModelForCausalLM.from_pretrained(path).model
    for episode, own, mean in zip(episodes, states, means, strict=True):
        expected = model(torch.tensor([episode.tokens])).last_hidden_state[0, episode.prompt_length - 1 : -1].detach()
        np.testing.assert_allclose(own, expected, atol=1e-4)
        np.testing.assert_allclose([mean, episode.measured[Old(MeanState())]], [expected.mean(dim=0)] * 2, atol=1e-4)


def test_a_guide_masks_by_the_copy_and_the_ratio_is_one():
    with controller_for(check(config_of("rollout=nlpo"))) as controller:
        controller.runtime.trainer.policy.model.lm_head.weight.data.mul_(0.1)
        controller.runtime.sync_weights(0)
        plan = controller.plan(1)
        (group,) = plan.sampler.guided(TopSetOf("mask", 0.5, 2)).sample(plan.requests(1))
        # The policy is nearly uniform now. Its copy still favours the end and the digits.
        assert all(re.fullmatch(r"\d*", each.response) and max(each.supports.counts) < 8 for each in group.episodes)
        for episode, own in zip(group.episodes, plan.sampler.role("policy").outputs(group.episodes), strict=True):
            assert own == pytest.approx(episode.of_sampled(episode.logprobs), abs=1e-5)


def test_a_response_pauses_after_a_delimiter_and_goes_on():
    with controller_for(check(config_of())) as controller:
        controller.runtime.sync_weights(0)
        plan = controller.plan(1)
        episodes = plan.sampler.open([plan.request(*plan.draw(1), 64)])[0].episodes
        plan.sampler.generate(episodes, decoding := Decoding(30, pause_after=("1", "2")))
        paused = [each for each in episodes if not each.finished]
        assert paused and all(re.fullmatch("[^12]*[12]", each.response) for each in paused)
        lengths = [each.length for each in paused]
        plan.sampler.generate(paused, decoding)
        assert all(each.length > before for each, before in zip(paused, lengths, strict=True))


def test_proposed_tasks_are_checked_against_the_data_every_evaluation_set_and_the_reward():
    long = "A farmer has twelve hens and each hen lays three eggs a day so how many eggs are laid in a week"
    splits = Splits(
        [Task("old", "known", "1")], [], [Task("t", "last digit of 12", "2")], sets={"eggs": [Task("e", long)]}
    )
    pool = TaskPool(
        splits.train, HeldOut(splits, False), ExactReward().check, lambda tasks: [len(tasks[0].prompt) < 200]
    )
    offered = [
        (Task("new", "last digit of 7", "7"), Admission.ADDED),
        (Task("new", "last digit of 7", "7"), Admission.KNOWN),
        (Task("old", "known", "1"), Admission.KNOWN),
        (Task("a", " LAST digit of  12", "1"), Admission.HELD_OUT),
        (Task("b", f"Now this. {long}?", "1"), Admission.HELD_OUT),
        (Task("c", long.replace("week", "month"), "1"), Admission.HELD_OUT),
        (Task("d", "no answer"), Admission.UNFIT),
        (Task("f", "x" * 300, "1"), Admission.TOO_LONG),
    ]
    assert pool.propose([task for task, _ in offered]) == [admission for _, admission in offered]
    metrics, lines = pool.take_proposals(3)
    assert [task.id for task in pool.added] == ["new"] and (metrics["tasks/held_out"], metrics["tasks/pool"]) == (3, 2)
    assert "the answer is missing" in json.loads(lines.splitlines()[6])["reason"]


@pytest.mark.parametrize(
    ("method", "role", "words"),
    [
        ("vas", "value", ["decoder.k=3", "decoder.weight=30"]),
        ("grace", "discriminator", ["decoder.candidates=3", "decoder.delimiter='1'"]),
        ("step_q", "q_model", ["decoder.candidates=3", *CHAT]),
        pytest.param("genarm", "reward_model", [], marks=pytest.mark.slow),
    ],
)
def test_a_decoder_uses_the_model_that_its_method_trained(project, method, role, words):
    run = run_of(method, project, "optim.lr=0.01", "eval.every=0")
    path = run.model_dir if method == "genarm" else run.roles_dir / role
    common = [
        "eval",
        *QUICK,
        *COMMON,
        "eval.split=train",
        "eval.samples=2",
        *(word for word in words if "decoder" not in word),
    ]
    assert command(*common, "run_dir=plain") == 0
    assert command(*common, f"decoder={method}", f"models.{role}.path={path}", *words, "run_dir=guided") == 0
    plain, guided = (RunFolder(project / name) for name in ("plain", "guided"))
    assert guided.eval_file("train", 0).read_bytes() != plain.eval_file("train", 0).read_bytes()
    assert (guided.metrics()[0].get("eval/search_tokens", 0) > 0) == (method in ("grace", "step_q"))


def test_best_of_n_answers_with_the_sample_that_its_reward_likes_best(project):
    common = ["eval", *QUICK, "reward=exact", "eval.problems=60"]
    assert command(*common, "decoder=best_of_n", "decoder.reward=exact", "decoder.n=64", "run_dir=best") == 0
    (line,) = RunFolder(project / "best").metrics()
    assert line["eval/pass_at_1"] > 0.5 and line["eval/search_tokens"] > 63


def test_a_frozen_head_has_to_have_been_trained(project, capsys):
    train(project / "run", "reward=model_head", code=2)
    assert "has no trained head" in capsys.readouterr().err


def test_the_guides_method_trains_both_models_and_its_tasks_are_in_the_report(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    code, choice = block("own-roles.md", "python"), block("own-roles.md", "yaml")
    write_blocks(code, choice)
    words = [
        *shlex.split(block("own-roles.md", "bash"))[2:],
        "steps=12",
        "checkpoint.every=10",
        "tracking.enabled=false",
    ]
    assert command(*words, "run_dir=run") == 0
    run = RunFolder(project / "run")
    first, *_, last = run.metrics()[1:]
    assert last["role/proposer/reward"] > first["role/proposer/reward"] and last["tasks/pool"] > 20
    assert_resumes(run)
    assert run.tasks_file.read_bytes() == (project / "run_again/tasks.jsonl").read_bytes()
    assert command("compare", "run") == 0
    added = next(line for line in read_lines(run.tasks_file) if line["admission"] == "added")
    assert added["prompt"] in Path("run/compare/report.html").read_text()
    assert len((code + choice).splitlines()) < 60
    del sys.modules["mine"]


ON_IMAGES = [f"reward={name}" for name in ("cls_rl", "gui_action", "detection", "svg_render")]
AS_THEY_COME = [
    *(words[0] if words[0] != "algo=rlgf" else " ".join(words) for words, _ in METHODS.values()),
    *("algo=goal_conditioned", "env=reseek", "env=tool_star", "env=web_agent", *ON_IMAGES),
]


@pytest.mark.slow
@pytest.mark.parametrize("typed", AS_THEY_COME)
def test_it_takes_a_step_with_no_setting_of_its_own(project, typed):
    model = "model=tiny_vision" if typed in ON_IMAGES else "model=tiny"
    short = ("steps=1", "batch.prompts=3", "eval.problems=2", "tracking.enabled=false")
    assert command(model, *typed.split(), *short, "run_dir=run") == 0
    assert RunFolder(project / "run").metrics()[-1]["tokens/generated"] is not None


@pytest.mark.slow
@pytest.mark.parametrize("typed", AS_THEY_COME[len(METHODS) :])
def test_a_method_with_its_own_data_resumes_bit_for_bit(project, typed):
    model = "model=tiny_vision" if typed in ON_IMAGES else "model=tiny"
    short = ("steps=2", "checkpoint.every=1", "batch.prompts=1", "batch.samples=2", "eval.problems=1")
    short += ("sampling.max_tokens=8", "episode.max_turns=2", "episode.patience=null", "tracking.enabled=false")
    assert command(model, typed, *short, "run_dir=run") == 0
    assert_resumes(RunFolder(project / "run"))
