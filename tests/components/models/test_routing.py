"""Routing replay, and the metrics of a mixture of experts."""

import numpy as np
import pytest
import torch

from components.engines.base import Decoding, Request
from components.engines.spec import Native
from components.models.moe.balance import balance_metrics
from components.models.moe.experts import expert_modules
from components.models.policy import EXPERT_USE, Policy
from components.models.spec import ModelSpec
from components.types import Author, Routes
from components.types.needs import Need
from components.utils.fast_path import FastPath
from tests.episodes import episode
from tests.families import loader_of
from tests.family_checks import WITH_EXPERTS, every_family
from tests.small_models import assert_same_gradients, nudge


def replaying(folder, dtype=torch.float32, *, fast=True, **spec):
    policy = Policy.load(ModelSpec(str(folder), **spec), dtype, seed=0, savings=FastPath(fast))
    policy.replays_routing = True
    return policy


def sampled(policy, count=16, tokens=48):
    engine = Native().start(policy, torch.device("cpu"), stop_tokens=())
    engine.sync(policy, version=0)
    asked = [Request(tuple(range(5, 25 + 3 * (seed % 4))), seed, Decoding(tokens)) for seed in range(count)]
    episodes = []
    for request, done in zip(asked, engine.generate(asked), strict=True):
        episodes.append(episode(request.prompt, done.tokens, logprobs=done.logprobs))
        episodes[-1].add_routes(done.routes)
    return episodes


@torch.no_grad()
def experts_in_the_update(policy, sample):
    """(tokens, layers, experts per token): what the experts' own modules are handed."""
    given = []
    modules = expert_modules(policy.model).values()
    hooks = [each.register_forward_pre_hook(lambda module, arguments: given.append(arguments[1])) for each in modules]
    policy.outputs([sample], [Need.LOGPROBS])
    for hook in hooks:
        hook.remove()
    return np.sort(torch.stack(given, dim=1).numpy())


@pytest.mark.parametrize("name", every_family("qwen3_moe", among=WITH_EXPERTS))
def test_in_bfloat16_the_update_uses_the_samplers_experts_only_with_replay(saved_family, name):
    policy = replaying(saved_family(name), torch.bfloat16)
    episodes, shares = sampled(policy), {}
    assert all(len(each.routes[0].array) == len(each.token_ids) - 1 for each in episodes)
    for policy.replays_routing in (True, False):
        differs = [(experts_in_the_update(policy, each) != each.routes[0].array).any(axis=(1, 2)) for each in episodes]
        shares[policy.replays_routing] = np.concatenate(differs).mean()
    print(f"{name}: without replay, {shares[False]:.1%} of the tokens have another expert in some layer")
    assert shares[True] == 0 < shares[False]


@pytest.mark.parametrize("name", every_family("deepseek_v3", among=WITH_EXPERTS))
def test_replay_gives_the_same_gradient_packed_or_padded_and_reaches_the_router(saved_family, name):
    """Each episode was routed by other weights than the update's, and half by others again, so prefixes differ."""
    episodes = [each for seed in (1, 2) for each in sampled(nudge(replaying(saved_family(name)), seed), 6, 5)]
    results = []
    for fast in (True, False):
        policy = replaying(saved_family(name), fast=fast, gradient_checkpointing=fast)
        logprobs = policy.outputs(episodes, [Need.LOGPROBS])[Need.LOGPROBS]
        logprobs.sum().backward()
        gradients = {key: each.grad for key, each in policy.trainable().items() if each.grad is not None}
        results.append((logprobs.detach(), gradients))
    torch.testing.assert_close(results[0][0], results[1][0], rtol=0, atol=1e-4)
    assert_same_gradients(results[0][1], results[1][1])
    assert (policy(episodes) - logprobs).abs().max() > 0.01
    routers = [
        each for key, each in gradients.items() if key.endswith(("gate.weight", "router.weight", "router.proj.weight"))
    ]
    assert routers and all(each.any() for each in routers)


@pytest.mark.parametrize("name", every_family("gemma4_moe", among=WITH_EXPERTS))
@torch.no_grad()
def test_in_bfloat16_the_fast_path_counts_the_use_of_experts_in_every_layer(saved_family, name):
    policy = replaying(saved_family(name), torch.bfloat16)
    (use,) = policy.outputs([episode(range(10), [20, 21, 22])], [EXPERT_USE])[EXPERT_USE]
    assert use[1].sum(dim=1).tolist() == pytest.approx([3.0] * len(expert_modules(policy.model)))


def routes(*experts):
    return Routes.of(np.array(experts).reshape(-1, 1, 1), experts=8)


def test_earlier_turns_keep_their_experts_and_a_branch_keeps_those_of_its_beginning():
    made = episode([1, 2], [3, 4])
    made.add_routes(routes(0, 1, 2))
    made.append([5], Author.ENVIRONMENT)
    made.append_turn([6, 7], [0.0] * 2, 1.0, [1] * 2)
    made.add_routes(routes(7, 7, 7, 3, 4, 5))
    assert made.sequences()[0].routes.array.ravel().tolist() == [0, 1, 2, 3, 4, 5]
    assert made.branch(kept=1, seed=0).routes[0].array.ravel().tolist() == [0, 1]


def test_a_response_that_was_sampled_under_another_prompt_is_not_replayed():
    made = episode([1, 2], [3, 4])
    made.sampling_prompt = [9, 9]
    made.add_routes(routes(0, 1, 2))
    assert made.sequences()[0].routes is None


def test_more_than_256_experts_keep_their_numbers():
    assert Routes.of(np.array([[[511, 256]]]), experts=512).array.tolist() == [[[256, 511]]]


def test_the_metrics_of_the_load_by_hand():
    """Layer 1 is even. Layer 2 has loads of 3/4, 1/4, 0, 0 at probabilities of 1/2, 1/4, 1/8, 1/8: 4 × 7/16."""
    use = np.array([[[2, 2, 2, 2], [6, 2, 0, 0]], [[1, 1, 1, 1], [2, 1, 0.5, 0.5]]])
    assert balance_metrics(use) == {"moe/balance_loss": 1.375, "moe/max_load": 2.0, "moe/unused_experts": 0.25}


@torch.no_grad()
def test_the_use_of_experts_is_that_of_transformers_routers_at_the_sampled_tokens(saved_family):
    episodes = [episode(range(10), [20, 21, 22]), episode(range(10), [20, 30])]
    found = replaying(saved_family("qwen3_moe")).outputs(episodes, [EXPERT_USE])[EXPERT_USE]
    model = loader_of("qwen3_moe").from_pretrained(saved_family("qwen3_moe"))
    for use, each in zip(found, episodes, strict=True):
        logits = torch.stack(model(torch.tensor([each.tokens]), output_router_logits=True).router_logits)[:, 9:-1]
        chosen = torch.nn.functional.one_hot(logits.topk(3).indices, 8).sum(dim=(1, 2))
        torch.testing.assert_close(use, torch.stack([chosen, logits.softmax(dim=2).sum(dim=1)]))
