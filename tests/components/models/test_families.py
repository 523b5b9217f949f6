"""The update and the native engine on each family, against the plain computation."""

import weakref

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from components.engines.spec import Native
from components.models.fast import chunked_head
from components.models.policy import Policy
from components.models.spec import Lora, ModelSpec
from components.types import Author
from components.utils.fast_path import FastPath
from tests.engines import gaps, requests
from tests.episodes import episode, random_groups
from tests.families import END, family_config, loader_of
from tests.family_checks import HYBRIDS, WITH_EXPERTS, WITHOUT_PAGED_CACHE, every_family
from tests.small_models import assert_same_gradients, nudge

STOPS = set(range(240, 257))


def load(folder, *, fast=True, rank=0, dtype=torch.float32, **spec):
    return nudge(Policy.load(ModelSpec(str(folder), lora=Lora(rank), **spec), dtype, seed=0, savings=FastPath(fast)))


def logprobs_and_gradients(policy, episodes):
    logprobs = policy(episodes)
    (logprobs * torch.randn(len(logprobs), generator=torch.Generator().manual_seed(0))).sum().backward()
    gradients = {name: weight.grad for name, weight in policy.trainable().items()}
    return logprobs.detach(), {name: gradient for name, gradient in gradients.items() if gradient is not None}


@pytest.fixture(scope="module")
def episodes():
    """Past the sliding windows and a recurrent layer's first chunk, with two turns and two temperatures."""
    groups = random_groups([[0] * 5] * 2, prompt_length=150) + random_groups([[0] * 3], seed=1, prompt_length=1)
    made = [each for group in groups for each in group.episodes]
    made[0].append([7, 8, 9], Author.ENVIRONMENT)
    made[0].append_turn([1, 2, END], [0.0] * 3, 1.3, [0] * 3)
    return made


@pytest.mark.parametrize("rank", [0, 4])
@pytest.mark.parametrize("name", every_family("qwen3_next", "gpt_oss", "gemma4", "deepseek_v3"))
def test_every_saving_holds_and_gives_the_plain_logprobs_and_gradients(saved_family, episodes, name, rank):
    fast = load(saved_family(name), rank=rank, gradient_checkpointing=bool(rank))
    structure = fast.capabilities.structure
    assert fast.savings.switched_off() == []
    assert (structure.has_routers, bool(structure.mixers)) == (name in WITH_EXPERTS, name in HYBRIDS)
    found = logprobs_and_gradients(fast, episodes)
    expected = logprobs_and_gradients(load(saved_family(name), fast=False, rank=rank), episodes)
    torch.testing.assert_close(found[0], expected[0], rtol=0, atol=1e-4)
    assert_same_gradients(found[1], expected[1])


@torch.no_grad()
@pytest.mark.parametrize("name", every_family("qwen3_next", "gpt_oss"))
def test_the_policy_agrees_with_transformers_on_each_sequence_alone(saved_family, name):
    episodes = [episode(range(3, 3 + length), [7, 8, 9, END]) for length in (2, 40)]
    model, expected = loader_of(name).from_pretrained(saved_family(name)).eval(), []
    for each in episodes:
        logprobs = model(input_ids=torch.tensor([each.tokens])).logits[0, -5:-1].log_softmax(dim=1)
        expected.append(logprobs[range(4), each.tokens[-4:]])
    policy = Policy.load(ModelSpec(str(saved_family(name))), torch.float32, seed=0)
    torch.testing.assert_close(policy(episodes), torch.cat(expected), rtol=0, atol=1e-4)


@pytest.mark.parametrize("rank", [0, 4])
@pytest.mark.parametrize("name", every_family("qwen3_next", "gpt_oss"))
def test_the_native_engine_decodes_mixed_lengths_in_one_pass_with_the_plain_logprobs(saved_family, name, rank):
    policy = load(saved_family(name), rank=rank)
    engine, passes = Native().start(policy, torch.device("cpu"), STOPS), []
    assert set(engine.refused) == ({"paged_cache"} if name in WITHOUT_PAGED_CACHE else set())
    engine.sync(policy, version=0)
    assert gaps(load(saved_family(name), fast=False, rank=rank), requests(), engine.generate(requests())).max() < 2e-4

    engine._model.get_output_embeddings().register_forward_pre_hook(lambda *unused: passes.append(1))
    asked = [request for request in requests() if len(request.prompt) > 10]
    assert len({len(request.prompt) for request in asked}) > 1
    assert max(len(done.tokens) for done in engine.generate(asked)) == len(passes)


class PeakMemory(TorchDispatchMode):
    """The most bytes that the tensors made within it held at once."""

    def __init__(self):
        super().__init__()
        self.live, self.peak = {}, 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        for storage in (each.untyped_storage() for each in tree_leaves(result) if isinstance(each, torch.Tensor)):
            if storage.data_ptr() not in self.live:
                self.live[storage.data_ptr()] = storage.nbytes()
                weakref.finalize(storage, self.live.pop, storage.data_ptr(), None)
        self.peak = max(self.peak, sum(self.live.values()))
        return result


def bytes_for_each_logit(name, *, fast):
    """The part of the update's peak that grows with tokens times vocabulary: what neither alone explains."""
    peaks = {}
    for vocabulary in (10_000, 20_000):
        config = family_config(name)
        config.get_text_config().vocab_size = vocabulary
        policy = Policy(loader_of(name).from_config(config), torch.float32, savings=FastPath(fast))
        for count in (4, 8):
            policy.zero_grad()
            with PeakMemory() as memory:
                policy([episode([first], range(100)) for first in range(count)]).sum().backward()
            peaks[vocabulary, count] = memory.peak
    return (peaks[20_000, 8] - peaks[20_000, 4] - peaks[10_000, 8] + peaks[10_000, 4]) / (10_000 * 400)


@pytest.mark.parametrize("name", every_family("gemma4"))
def test_the_updates_peak_memory_does_not_grow_with_tokens_times_vocabulary(monkeypatch, name):
    monkeypatch.setitem(chunked_head.KEPT_ELEMENTS, "cpu", 500_000)
    assert bytes_for_each_logit(name, fast=True) < 0.5
    assert bytes_for_each_logit(name, fast=False) > 8
