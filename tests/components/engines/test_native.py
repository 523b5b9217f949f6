import json
import random
import shutil

import pytest
import torch

from components.engines.base import Decoding, Request
from components.engines.spec import Native
from components.models.policy import Policy
from components.models.spec import Lora, ModelSpec
from components.types import StopReason
from tests.episodes import episode
from tests.small_models import FAST, PLAIN, nudge

STOPS = set(range(240, 257))
"""So many that rows finish at all sorts of times."""


def served(folder, rank=0, stops=STOPS, max_sequences=256, fast=True):
    policy = Policy.load(ModelSpec(str(folder), lora=Lora(rank)), torch.float32, seed=0, fast=fast)
    engine = Native(max_sequences).start(policy, torch.device("cpu"), stops)
    engine.load_weights(policy.serving_weights(), version=0)
    return policy, engine


def requests(temperature=0.7):
    rng = random.Random(0)
    prompts = [(1, 2, *(rng.randrange(200) for _ in range(length))) for length in (0, 3, 3, 11, 20)]
    return [
        Request(prompt, 100 * slot + index, Decoding(14 - slot, temperature))
        for slot, prompt in enumerate(prompts)
        for index in range(2 + slot)
    ]


def gaps(policy, asked, completions):
    pairs = zip(asked, completions, strict=True)
    episodes = [
        episode(request.prompt, done.tokens, temperature=request.decoding.temperature) for request, done in pairs
    ]
    return (policy(episodes) - torch.tensor([value for done in completions for value in done.logprobs])).abs()


@pytest.mark.parametrize("name", [*FAST, *PLAIN])
def test_its_logprobs_are_the_plain_trainers(saved_model, name):
    plain, _ = served(saved_model(name), fast=False)
    _, engine = served(saved_model(name))
    assert gaps(plain, requests(), engine.generate(requests())).max() < 1e-4


@pytest.mark.parametrize("rank", [0, 4])
@pytest.mark.parametrize("name", ["llama", "qwen3", "gpt2"])
def test_it_serves_new_weights_after_a_sync_and_only_then(saved_model, name, rank):
    policy, engine = served(saved_model(name), rank)
    assert gaps(nudge(policy), requests(), engine.generate(requests())).mean() > 0.02
    engine.load_weights(policy.serving_weights(), version=1)
    assert gaps(policy, requests(), engine.generate(requests())).max() < 1e-4


def test_a_sync_in_mid_response_leaves_no_stale_cache(saved_model):
    policy, engine = served(saved_model("llama"), stops=())
    request = Request((1, 2, 3), 0, Decoding(6))
    engine.submit([request])
    assert engine.poll() + engine.poll() == []
    engine.load_weights(nudge(policy).serving_weights(), version=1)
    (done,) = [done for _ in range(4) for done in engine.poll()]
    assert done.versions == [0, 0, 1, 1, 1, 1]
    assert gaps(policy, [request], [done])[2:].max() < 1e-4


def test_a_sync_that_leaves_out_a_weight_is_refused(saved_model):
    policy, engine = served(saved_model("qwen3"))
    with pytest.raises(ValueError, match="lm_head"):
        engine.load_weights([pair for pair in policy.serving_weights() if pair[0] != "lm_head.weight"], version=1)


def test_a_seed_decides_its_response_whatever_else_is_in_the_batch(saved_model):
    def responses(asked, **options):
        return [done.tokens for done in served(saved_model("mistral"), **options)[1].generate(asked)]

    together = responses(requests())
    assert together == responses(requests(), max_sequences=3) == responses(requests(), fast=False)
    assert together == responses(requests()[::-1])[::-1]
    assert len(set(map(tuple, together))) == len(together)


def test_the_stop_token_is_kept_and_the_reason_recorded(saved_model):
    completions = served(saved_model("llama"))[1].generate(requests())
    assert {done.stop_reason for done in completions} == {StopReason.STOP, StopReason.LENGTH}
    assert len({done.tokens[-1] for done in completions} & STOPS) > 1
    for request, done in zip(requests(), completions, strict=True):
        assert STOPS.isdisjoint(done.tokens[:-1])
        assert (done.stop_reason == StopReason.STOP) == (done.tokens[-1] in STOPS)
        assert done.stop_reason == StopReason.STOP or len(done.tokens) == request.decoding.max_tokens


def test_a_stop_token_in_the_last_place_is_no_truncation(saved_model):
    (done,) = served(saved_model("llama"), stops=range(257))[1].generate([Request((1,), 0, Decoding(1))])
    assert done.stop_reason == StopReason.STOP


@pytest.mark.parametrize("fast", [True, False])
def test_an_abort_returns_what_there_is_and_the_others_go_on(saved_model, fast):
    _, engine = served(saved_model("llama"), stops=(), max_sequences=2, fast=fast)
    asked = [Request((1, 2), seed, Decoding(5)) for seed in range(3)]
    expected = [done.tokens for done in engine.generate(asked)]
    first, _, queued = engine.submit(asked)
    assert engine.poll() + engine.poll() == []
    aborted = engine.abort([first, queued])
    assert [(done.tokens, done.stop_reason) for done in aborted] == [(expected[0][:2], "aborted"), ([], "aborted")]
    assert [done.tokens for _ in range(9) for done in engine.poll()] == [expected[1]]


@pytest.mark.parametrize("fast", [True, False])
def test_a_models_generation_config_changes_nothing(saved_model, tmp_path, fast):
    folder = shutil.copytree(saved_model("llama"), tmp_path / "model")
    settings = {"do_sample": True, "top_k": 1, "temperature": 0.1, "repetition_penalty": 5.0}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    with_config, without = (served(path, fast=fast)[1].generate(requests()) for path in (folder, saved_model("llama")))
    assert with_config == without
