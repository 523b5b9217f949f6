"""What the native engine does beyond the contract: any architecture, two decoders, a token for each poll."""

import json
import shutil

import pytest
import torch

from components.engines.base import Decoding, Request
from components.engines.native import projections
from components.engines.native.plain_decoder import PlainDecoder
from components.engines.native.served_model import ServedModel
from components.engines.spec import Native
from components.models.capabilities import Capabilities
from components.models.policy import Policy
from components.models.spec import Lora, ModelSpec
from components.utils.fast_path import FastPath
from tests.engines import assert_drawn_by_seed, forking_requests, gaps, requests
from tests.small_models import FAST, UNUSUAL, nudge

STOPS = set(range(240, 257))
"""So many that rows finish at all sorts of times."""


def served(folder, rank=0, stops=STOPS, max_sequences=256, fast=True, **switches):
    savings = FastPath(fast, **switches)
    policy = Policy.load(ModelSpec(str(folder), lora=Lora(rank)), torch.float32, seed=0, savings=savings)
    engine = Native(max_sequences).start(policy, torch.device("cpu"), stops)
    engine.load_weights(policy.serving_weights(), version=0)
    return policy, engine


@pytest.mark.parametrize("name", [*FAST, *UNUSUAL])
def test_its_logprobs_are_the_plain_trainers(saved_model, name):
    plain, _ = served(saved_model(name), fast=False)
    _, engine = served(saved_model(name))
    assert gaps(plain, requests(), engine.generate(requests())).max() < 1e-4


@pytest.mark.parametrize("rank", [0, 4])
@pytest.mark.parametrize("name", ["qwen3", "gpt2"])
def test_a_sync_also_fills_untied_heads_and_transposed_layers(saved_model, name, rank):
    policy, engine = served(saved_model(name), rank)
    assert gaps(nudge(policy), requests(), engine.generate(requests())).mean() > 0.02
    engine.load_weights(policy.serving_weights(), version=1)
    assert gaps(policy, requests(), engine.generate(requests())).max() < 1e-4


def test_each_poll_adds_one_token_also_across_a_sync(saved_model):
    policy, engine = served(saved_model("llama"), stops=())
    request = Request((1, 2, 3), 0, Decoding(6))
    engine.submit([request])
    assert engine.poll() + engine.poll() == []
    engine.load_weights(nudge(policy).serving_weights(), version=1)
    (done,) = [done for _ in range(4) for done in engine.poll()]
    assert done.versions == [0, 0, 1, 1, 1, 1]
    assert gaps(policy, [request], [done])[2:].max() < 1e-4


def test_a_sync_that_leaves_out_only_an_untied_head_is_refused(saved_model):
    policy, engine = served(saved_model("qwen3"))
    with pytest.raises(ValueError, match="lm_head"):
        engine.load_weights([pair for pair in policy.serving_weights() if pair[0] != "lm_head.weight"], version=1)


def test_the_batch_size_and_the_decoder_change_no_response(saved_model):
    def responses(asked, **options):
        return [done.tokens for done in served(saved_model("mistral"), **options)[1].generate(asked)]

    together = responses(requests())
    assert together == responses(requests(), max_sequences=3) == responses(requests(), fast=False)


@pytest.mark.parametrize("fast", [True, False])
def test_an_abort_frees_a_place_in_the_batch_and_in_the_queue(saved_model, fast):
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


def lanes_computed(engine, asked):
    """The responses, and how many rows of logits each call of the head gave."""
    counts = []
    engine._model.get_output_embeddings().register_forward_hook(
        lambda _, inputs, logits: counts.append(logits.shape[1])
    )
    return engine.generate(asked), counts


@pytest.mark.parametrize("name", ["qwen2", "gpt2"])
@pytest.mark.parametrize(
    "off",
    ["cuda_graphs", "cpu_kernels", "shared_prompts", "shared_responses", "fused_projections", "continuous_batching"],
)
def test_each_token_is_the_one_that_its_seed_picks_whichever_saving_is_off(saved_model, name, off):
    _, engine = served(saved_model(name), stops=(256,), max_sequences=12, **{off: False})
    assert_drawn_by_seed(saved_model(name), forking_requests(), engine.generate(forking_requests()))


def test_responses_are_computed_once_for_as_long_as_they_are_alike(saved_model):
    asked = [Request((1, 2, 3), seed, Decoding(12, 0.15)) for seed in range(16)]
    responses, counts = lanes_computed(served(saved_model("llama"), stops=())[1], asked)
    assert counts == [len({tuple(done.tokens[:length]) for done in responses}) for length in range(12)]
    assert sum(counts) < 12 * 16 and counts[-1] > 4


@pytest.mark.parametrize(("continuous", "polls"), [(True, 9), (False, 12)])
def test_a_waiting_request_takes_the_place_of_a_finished_one(saved_model, continuous, polls):
    _, engine = served(saved_model("llama"), stops=(), max_sequences=2, continuous_batching=continuous)
    engine.submit([Request((1, seed), seed, Decoding(length)) for seed, length in enumerate((9, 3, 3, 3))])
    assert [bool(engine.poll()) for _ in range(20)][polls - 1 :] == [True] + [False] * (20 - polls)


@pytest.mark.parametrize(
    "packed", [*sorted({False, projections.can_pack(torch.device("cpu"), torch.float32)}), "by us"]
)
@pytest.mark.parametrize("name", ["llama", "qwen2"])
def test_fused_weights_follow_every_sync_and_are_held_once(saved_model, monkeypatch, name, packed):
    monkeypatch.setattr(projections, "can_pack", lambda device, dtype: packed is True)
    policy, engine = served(saved_model(name), cpu_kernels=packed == "by us")
    for version in (1, 2):
        engine.sync(nudge(policy, version), version)
        assert gaps(policy, requests(), engine.generate(requests())).max() < 1e-4
    assert engine._model.model.layers[0].mlp.up_proj.weight.numel() == (0 if packed else 48 * 32)


@pytest.mark.parametrize("name", ["qwen2", "gpt2"])
def test_steps_that_are_padded_for_a_gpu_have_few_shapes_and_draw_the_same(saved_model, name):
    """Only the padding: recording itself is tested on a GPU."""
    _, engine = served(saved_model(name), stops=(256,), max_sequences=40, shared_responses=False, cpu_kernels=False)
    keys = []

    def unrecorded(function, inputs, memory):
        keys.append((memory, *(each.shape for each in inputs)))
        return function(*inputs)

    engine.cuda_graphs = unrecorded
    assert_drawn_by_seed(saved_model(name), forking_requests(72), engine.generate(forking_requests(72)))
    assert len(set(keys)) < len(keys) / 10


@pytest.mark.parametrize("kernel", ["_linear_pointwise", "_reorder_linear_weight"])
def test_decoding_goes_on_when_a_packed_kernel_fails(saved_model, monkeypatch, caplog, kernel):
    def fails(*arguments):
        raise RuntimeError("could not create a primitive")

    monkeypatch.setattr(projections, "can_pack", lambda device, dtype: True)
    monkeypatch.setattr(torch.ops.mkldnn, kernel, fails, raising=False)
    policy, engine = served(saved_model("llama"), cpu_kernels=False)
    for version in (1, 2):
        assert gaps(policy, requests(), engine.generate(requests())).max() < 1e-4
        engine.sync(nudge(policy, version), version)
    assert "without oneDNN's packed weights: could not create a primitive" in caplog.text


def test_the_plain_decoder_reads_only_the_new_token_from_its_kv_cache(saved_model):
    model, lengths = Policy.load(ModelSpec(str(saved_model("llama"))), torch.float32, seed=0).serving_model(), []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[0].shape[1]))
    decoder = PlainDecoder(ServedModel(model, FastPath(enabled=False), Capabilities({})))
    with torch.inference_mode():
        decoder.start([(1, 2, 3)])
        decoder.step([0], [4])
    assert lengths == [3, 1]
