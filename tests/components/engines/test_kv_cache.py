"""The native engine's cache: its size follows the tokens that are alive, within a budget, and no token changes."""

import gc
import random
import types

import numpy as np
import pytest
import torch

from components.engines.base import Decoding, Request
from components.engines.native.kv_cache import KvCache
from components.engines.spec import Native
from components.models.policy import Policy
from components.models.spec import ModelSpec
from components.utils.fast_path import FastPath
from tests.engines import assert_drawn_by_seed, forking_requests, gaps
from tests.small_models import small_config

BYTES_PER_TOKEN = 2 * 2 * 2 * 8 * 4
"""Of the small models: layers × (key, value) × heads × width × float32."""


def served(folder, stops=(), savings=None, **settings):
    policy = Policy.load(ModelSpec(str(folder)), torch.float32, 0, savings=savings or FastPath())
    engine = Native(**settings).start(policy, torch.device("cpu"), stops)
    engine.sync(policy, version=0)
    return policy, engine


def cached_tokens(engine):
    """By the memory of every tensor of keys and values that the decoder can reach, however it lays them out."""
    storages, waiting, seen = {}, [engine._decoder], {id(engine._model), id(engine._served)}
    while waiting:
        if id(value := waiting.pop()) in seen or isinstance(value, type | types.FunctionType | types.ModuleType):
            continue
        seen.add(id(value))
        if not isinstance(value, torch.Tensor):
            waiting += gc.get_referents(value)
        elif value.is_floating_point() and value.ndim >= 4:
            storages[value.untyped_storage().data_ptr()] = value.untyped_storage().nbytes()
    return sum(storages.values()) / BYTES_PER_TOKEN


def sizes_while_generating(engine, asked, every=1):
    """The completions, and now and then the cached tokens beside those of the requests in flight."""
    engine.submit(asked)
    completions, sizes, poll = [], [], 0
    while len(completions) < len(asked):
        completions, poll = completions + engine.poll(), poll + 1
        if poll < 50 or poll % every == 0:
            live = sum(len(row.request.prompt) + len(row.completion.tokens) for row in engine._rows)
            sizes.append((cached_tokens(engine), live))
    return sorted(completions, key=lambda done: done.ticket), np.array(sizes)


@pytest.mark.parametrize(
    "padded", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["as on a CPU", "as on a GPU"]
)
def test_one_long_response_among_200_short_ones_takes_at_most_twice_its_tokens(saved_model, padded):
    _, engine = served(saved_model("llama"), savings=FastPath(shared_responses=False))
    if padded:
        engine.cuda_graphs = lambda function, inputs, memory: function(*inputs)
    rng = random.Random(0)
    prompts = [tuple(rng.choices(range(200), k=rng.randint(5, 30))) for _ in range(201)]
    lengths = [4096, *(rng.randint(4, 40) for _ in range(200))]
    asked = [
        Request(prompt, seed, Decoding(length))
        for seed, (prompt, length) in enumerate(zip(prompts, lengths, strict=True))
    ]
    _, sizes = sizes_while_generating(engine, asked, every=91)
    cached, live = sizes.T
    print(f"at the peak, {cached.max():.0f} places for {live.max():.0f} live tokens")
    assert 4000 < live.max() <= cached.max() <= 2 * live.max()
    assert (cached <= 2 * np.maximum(live, 2048) + 200).all()


@pytest.mark.parametrize("fast", [True, False], ids=["paged", "plain"])
def test_short_responses_that_come_and_go_beside_a_long_one_are_not_padded_to_it(saved_model, fast):
    policy, engine = served(saved_model("llama"), savings=FastPath(shared_prompts=fast), max_sequences=64)
    asked = [Request((1, 2, seed % 200), seed, Decoding(40 if seed else 600)) for seed in range(700 if fast else 64)]
    completions, sizes = sizes_while_generating(engine, asked, every=5)
    assert sizes[:, 0].max() <= 2 * sizes[:, 1].max()
    assert gaps(policy, asked[:20], completions[:20]).max() < 1e-4


@pytest.mark.parametrize("fast", [True, False], ids=["paged", "plain"])
def test_a_budget_bounds_the_live_tokens_and_changes_no_response(saved_model, fast):
    savings = FastPath(shared_prompts=fast)
    _, engine = served(saved_model("qwen2"), (256,), savings, cache_tokens=300)
    completions, sizes = sizes_while_generating(engine, forking_requests())
    prompts = sum(len(request.prompt) for request in forking_requests())
    assert 250 < sizes[:, 1].max() <= 300 + prompts * fast + len(completions)  # A shared prompt is stored once.
    assert_drawn_by_seed(saved_model("qwen2"), forking_requests(), completions)
    again = served(saved_model("qwen2"), (256,), savings, cache_tokens=300)[1].generate(forking_requests())
    assert again == completions


def test_a_request_that_is_larger_than_the_budget_runs_alone(saved_model):
    policy, engine = served(saved_model("llama"), cache_tokens=5)
    asked = [Request(tuple(range(9)), seed, Decoding(7)) for seed in range(3)]
    completions, sizes = sizes_while_generating(engine, asked)
    assert sizes[:, 1].max() == 9 + 6 and gaps(policy, asked, completions).max() < 1e-4


def test_kept_turns_give_way_to_requests(saved_model):
    policy, engine = served(saved_model("llama"), cache_tokens=100)
    first = [Request((seed, *range(20)), seed, Decoding(4), dialogue=seed) for seed in range(8)]
    said = engine.generate(first)
    assert 0 < sum(len(past.tokens) for past in engine._prefixes.values()) <= 100
    second = [
        Request((*request.prompt, *done.tokens, 7), 9, Decoding(4), dialogue=request.dialogue)
        for request, done in zip(first, said, strict=True)
    ]
    assert gaps(policy, second, engine.generate(second)).max() < 1e-4


@pytest.mark.parametrize("seed", range(4))
def test_sequences_that_grow_fork_end_and_join_keep_their_tokens(seed):
    rng, expected = random.Random(seed), []
    model = types.SimpleNamespace(config=small_config("llama"), device=torch.device("cpu"))
    cache = KvCache(model, (2, 8), torch.float32, grows=True)
    for _ in range(80):
        count = rng.choice([len(expected)] * 3 + [rng.randint(0, len(expected)), len(expected) + 2]) if expected else 0
        parents = (
            rng.choices(range(len(expected)), k=count) if rng.random() < 0.3 else list(range(len(expected)))[:count]
        )
        expected = [list(expected[parent]) for parent in parents] + [[] for _ in range(rng.randint(not parents, 2))]
        before = [len(each) for each in expected]
        for each in expected:
            each += [rng.randrange(10**6) for _ in range(rng.choice([1] * 30 + [400]))]
        cache.arrange(np.array(parents, dtype=int), np.array([len(each) for each in expected]))
        for number, (each, start) in enumerate(zip(expected, before, strict=True)):
            slots = cache.locate(np.full(len(each) - start, number), np.arange(start, len(each)))
            states = torch.tensor(each[start:])[:, None, None, None].expand(-1, 2, 2, 8)
            cache.write(1, tuple(map(torch.from_numpy, slots)), states)
        assert [cache.read(number)[1, 1, 1, :, 0].tolist() for number in range(len(expected))] == expected
        assert cache.page_count * cache.page_size <= max(2048 / 0.8, 2 * cache.lengths.sum() + 10 * len(expected))
