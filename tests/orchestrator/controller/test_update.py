import math

import pytest
import torch
from transformers import AutoModelForCausalLM

from components.losses.base import Term
from components.losses.ppo_clip import PpoClip
from components.models.policy import Policy
from components.utils.fast_path import FastPath
from orchestrator.config.job import check
from tests.episodes import random_groups
from tests.gradients import MIXED, assert_same_updates, changed, config_of, on_two_ranks, update_gradients
from tests.small_models import FAST, assert_same_gradients, nudge
from tests.tokens import assert_term, at_ratios

PLAIN = ["fast_path.enabled=false", "batch.max_tokens=100000"]
ONE_EPISODE = [[1, 1], [0, 0]]
"""No signal, so only the episode that measures the gap is computed, and the other rank is idle."""


def test_grpo_is_the_papers_objective_written_out(saved_model):
    model = AutoModelForCausalLM.from_pretrained(saved_model("llama")).eval()
    nudge(Policy(model, torch.float32, savings=FastPath(enabled=False)))
    losses = []
    for group in random_groups(MIXED):
        rewards = torch.tensor(group.rewards, dtype=torch.float64)
        for episode, reward in zip(group.scored, rewards, strict=True):
            tokens = torch.tensor(episode.tokens)
            logprobs = (model(tokens[None]).logits[0, :-1] / 0.7).log_softmax(-1).gather(1, tokens[1:, None])
            losses.append(-(reward - rewards.mean()) / (rewards.std() + 1e-6) * logprobs[-episode.length :].mean())
    torch.stack(losses).mean().backward()
    (found,), _ = update_gradients([f"model.path={saved_model('llama')}"])
    assert_same_gradients(found, {name: weight.grad for name, weight in model.named_parameters()})


@pytest.mark.parametrize("settings", [[], ["algo.beta=0.3"], ["batch.updates=2", "optim.lr=0.3"]], ids=str)
@pytest.mark.parametrize("algo", ["algo=grpo", "algo=dr_grpo", "algo=rloo", "algo/aggregation=token_mean"])
def test_no_shortcut_or_micro_batch_size_changes_the_gradient(saved_model, algo, settings):
    overrides = [f"model.path={saved_model('llama')}", algo, *settings]
    expected = update_gradients([*overrides, *PLAIN])
    for shortcut in (
        ["batch.max_tokens=1"],
        ["batch.max_tokens=60"],
        ["batch.max_tokens=60", "fast_path.shared_prefixes=false", "fast_path.skip_zero_advantage=false"],
        ["fast_path.enabled=false", "batch.max_tokens=60"],
    ):
        assert_same_updates(update_gradients([*overrides, *shortcut]), expected)


def test_samples_without_a_gradient_are_computed_only_for_a_kl_term():
    lengths = [sum(episode.length for episode in group.scored) for group in random_groups(MIXED)]
    assert update_gradients([])[1]["tokens/trained"] == sum(lengths) - lengths[1]
    assert update_gradients(["algo.beta=0.1"])[1]["tokens/trained"] == sum(lengths)


@pytest.mark.parametrize(
    ("settings", "passes"),
    [
        ([], 1),
        (["algo.beta=0.1"], 2),
        (["batch.updates=2"], 3),
        (["algo=simko"], 1),
        (["algo=kl_cov"], 2),
        (["algo=reinforce_pp"], 3),
        (["algo=ppo"], 3),
        (["algo=ppo", "algo/critic=value_head"], 2),
    ],
)
def test_no_pass_is_made_that_nothing_needs(settings, passes):
    seen = []
    hook = torch.nn.modules.module.register_module_forward_hook(lambda module, *_: seen.append(type(module)))
    with hook:
        update_gradients(settings)
    assert seen.count(torch.nn.Embedding) == passes


def test_later_updates_are_clipped_against_the_weights_that_sampled(saved_model):
    overrides = [f"model.path={saved_model('llama')}", "optim.lr=3"]
    assert update_gradients(overrides)[1]["policy/clip_fraction"] == 0
    assert update_gradients([*overrides, "batch.updates=2"])[1]["policy/clip_fraction"] > 0


@pytest.mark.parametrize("fused", [True, False])
def test_clipping_scales_the_gradient_and_reports_its_norm_before(fused):
    (clipped,), metrics = update_gradients(["optim.max_grad_norm=0.01", f"fast_path.fused_optimiser={fused}"])
    (free,), _ = update_gradients([])
    norm = math.sqrt(sum(gradient.square().sum() for gradient in free.values()))
    assert metrics["optim/grad_norm"] == pytest.approx(norm, rel=1e-5)
    assert_same_gradients(clipped, {name: gradient * 0.01 / norm for name, gradient in free.items()})


@pytest.mark.parametrize("strategy", [pytest.param("ddp", marks=pytest.mark.slow), "fsdp"])
@pytest.mark.integration
def test_two_ranks_give_the_plain_gradient_of_one(saved_model, tmp_path, strategy):
    llama = f"model.path={saved_model('llama')}"
    cases = [
        ([f"model.path={saved_model(name)}", f"model.lora.rank={rank}"], MIXED) for name in FAST for rank in (0, 4)
    ]
    cases += [
        ([llama, "algo.beta=0.3", "batch.updates=2", "model.gradient_checkpointing=true"], MIXED),
        ([llama, "algo.beta=0.3", "model.lora.rank=4", "optim.max_grad_norm=0.01"], MIXED),
        ([f"model.path={saved_model('opt')}"], MIXED),
        # One episode in each update, so in each of them a rank has nothing to train.
        ([llama, "batch.updates=2"], [[1, 0]]),
        ([llama, "batch.updates=2", "model.lora.rank=4"], [[1, 0]]),
        ([llama, "batch.updates=2", "algo=ppo", "algo/critic=value_head", "algo.critic.warmup=0"], [[1, 0]]),
        ([llama, "batch.updates=2", "algo=ppo", "algo/critic=value_head", "algo.critic.detached=true"], [[1, 0]]),
    ]
    spread = [
        ([*overrides, f"hardware.strategy={strategy}", "batch.max_tokens=40"], rewards) for overrides, rewards in cases
    ]
    spread.append(([llama, f"hardware.strategy={strategy}"], ONE_EPISODE))
    results = on_two_ranks(tmp_path, spread)
    expected = [update_gradients([*overrides, *PLAIN], rewards) for overrides, rewards in cases]
    for *found, without_signal in results():
        for pair in zip(found, expected, strict=True):
            assert_same_updates(*pair)
        assert not any(gradient.any() for gradient in without_signal[0][0].values())


class Logging(PpoClip):
    """Its parent's metrics vanish without an advantage, and its own do not."""

    def __call__(self, tokens):
        term = super().__call__(tokens)
        metrics = {"mine/one": torch.ones_like(tokens.logprobs), "mine/ratio": tokens.ratio}
        return Term(term.values, term.metrics | metrics, {"mine/logprob": tokens.logprobs})


@pytest.mark.parametrize("updates", [1, 2])
def test_no_metric_depends_on_skipping_or_on_the_micro_batch(updates):
    config = config_of(f"algo.loss._target_={__name__}.Logging", f"batch.updates={updates}")
    found = update_gradients(changed(config, batch={"max_tokens": 60}))
    assert found[1]["mine/one"] == 1
    assert_same_updates(found, update_gradients(changed(config, fast_path={"enabled": False})))


@pytest.mark.parametrize(
    ("algo", "ratio", "gradient"), [("gppo", 5, 5), ("gppo", 20, 0), ("dapo", 5, 5), ("dapo", 20, 0)]
)
def test_the_dual_clip_of_a_preset_is_its_authors_ten(algo, ratio, gradient):
    assert_term(check(config_of(f"algo={algo}")).algo.loss, at_ratios([ratio], -1.0), [min(ratio, 10)], [gradient])
