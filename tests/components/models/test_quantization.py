from dataclasses import replace

import pytest
import torch
from torch import nn
from transformers import AutoModelForSequenceClassification, BitsAndBytesConfig

from components.engines.base import Decoding, Request
from components.engines.spec import Native
from components.errors import ConfigError
from components.judges.loading import load_frozen
from components.models.hidden_matrices import hidden_matrices
from components.models.loading import load_model
from components.models.policy import Policy
from components.models.quantization import nf4, packed
from components.models.spec import Lora, ModelSpec
from components.models.tiny import tiny_tokenizer
from components.utils.bitsandbytes_import import import_bitsandbytes
from components.utils.fast_path import FastPath
from tests.episodes import episode
from tests.families import FAMILIES, family_model, save_family
from tests.quantized_checkpoints import CHECKPOINTS, NF4, rewrite, save_bitsandbytes, save_fp8, with_bitsandbytes
from tests.small_models import assert_same_gradients, nudge, save_small_model, small_config

CPU = torch.device("cpu")
EPISODES = [episode((1, 2, 3), range(4, 30)), episode((1, 2, 3), (9, 8))]
ADAPTERS = {"plain": Lora(4), "dora": Lora(4, dora=True), "saved": Lora(4, modules_to_save=["lm_head", "o_proj"])}
QUICK = [("gpt_oss", "plain"), ("smollm3", "dora")]
SLOW = [(family, "plain") for family in FAMILIES] + [("gpt2", "dora"), ("mamba", "plain"), ("qwen3_moe", "saved")]
CASES = QUICK + [pytest.param(*case, marks=pytest.mark.slow) for case in SLOW if case not in QUICK]


def four_bit(family, kind, folder):
    save = save_family if family in FAMILIES else save_small_model
    return ModelSpec(str(save(family, folder)), lora=ADAPTERS[kind], quantize="nf4")


def gradients(policy):
    logprobs = policy(EPISODES)
    logprobs.sum().backward()
    return logprobs.detach(), {name: weight.grad for name, weight in policy.trainable().items()}


def assert_on_policy(policy, versions=(0, 1)):
    engine = Native().start(policy, CPU, ())
    for version in versions:
        engine.sync(nudge(policy, version), version)
        (done,) = engine.generate([Request((1, 2, 3), 0, Decoding(4))])
        assert policy([episode((1, 2, 3), done.tokens)]).tolist() == pytest.approx(done.logprobs, abs=1e-4)
    return engine


def assert_comes_back(policy, spec, folder):
    """From its adapter: exactly for a resume, and merged for an export."""
    folder.mkdir()
    policy.save(folder, dict(policy.weights_to_save()))
    expected = policy(EPISODES)
    assert torch.equal(Policy.load(spec, torch.float32, seed=1, saved=folder)(EPISODES), expected)
    merged = load_model(ModelSpec(str(folder)), torch.float32, seed=0)
    assert not packed.packed_matrices(merged)
    torch.testing.assert_close(Policy(merged, torch.float32)(EPISODES), expected, atol=2e-4, rtol=0)
    torch.testing.assert_close(dict(policy.serving_weights()), dict(merged.state_dict()), atol=1e-5, rtol=0)


def test_each_block_is_rounded_to_the_normal_floats_times_its_largest_value():
    model = family_model("smollm3")
    layer = model.model.layers[0].mlp.up_proj = nn.Linear(35, 2, bias=False)  # One block, and 6 values of a second.
    layer.weight.data.zero_().view(-1)[[0, 1, 2, 3, 64, 65]] = torch.tensor([-2.0, 1.5, 0.125, -1.0, 0.5, 0.25])
    nf4.pack(model)
    # Of QLoRA's 16 levels, 0.7230 is nearest to 0.75, 0.0796 to 0.0625, -0.5251 to -0.5, and 0.4407 to 0.5.
    expected = [-2, 2 * 0.7230, 2 * 0.0796, 2 * -0.5251, 0.5, 0.5 * 0.4407]
    assert layer.weight[layer.weight != 0].tolist() == pytest.approx(expected, abs=1e-4)
    assert sum(part.nbytes for part in layer.parameters()) == 2 * (32 + 4) == 128 * nf4.BYTES_PER_WEIGHT


def test_it_rounds_as_transformers_does_with_bitsandbytes_in_either_precision(tmp_path):
    family_model("smollm3").bfloat16().save_pretrained(tmp_path)
    expected = with_bitsandbytes(tmp_path, **NF4).dequantize(torch.bfloat16).state_dict()
    for dtype in (torch.float32, torch.bfloat16):
        policy = Policy.load(ModelSpec(str(tmp_path), lora=Lora(4), quantize="nf4"), dtype, seed=0)
        found = {name: weight.bfloat16() for name, weight in policy.base_weights()}
        torch.testing.assert_close(found, dict(expected), atol=0, rtol=0)


@pytest.mark.parametrize(("family", "kind"), CASES)
def test_a_4_bit_base_trains_samples_resumes_and_merges_as_its_rounded_weights_do(family, kind, tmp_path):
    spec = four_bit(family, kind, tmp_path / "base")
    policy = Policy.load(spec, torch.float32, seed=0)
    assert torch.allclose(policy(EPISODES), policy.frozen()(EPISODES), atol=1e-5)
    plain = Policy.load(replace(spec, quantize=None), torch.float32, seed=0, savings=FastPath(enabled=False))
    assert (plain(EPISODES) - policy(EPISODES)).abs().max() > 1e-3
    if kind != "saved":
        assert len(packed.packed_matrices(policy.model)) == len(hidden_matrices(load_model(spec, torch.float32, 0)))
    nf4.round_weights(plain.model)
    plain.model.load_state_dict(nudge(policy).trainable(), strict=False)
    found, expected = gradients(policy), gradients(plain)
    torch.testing.assert_close(found[0], expected[0], atol=1e-4, rtol=0)
    assert_same_gradients(found[1], expected[1])
    assert_on_policy(policy)
    assert_comes_back(policy, spec, tmp_path / "adapter")


def test_neither_the_backward_pass_nor_the_engine_keeps_a_dequantised_matrix(tmp_path):
    policy = Policy.load(four_bit("gpt_oss", "plain", tmp_path), torch.float32, seed=0)
    matrices, kept = packed.packed_matrices(policy.model), set()
    with torch.autograd.graph.saved_tensors_hooks(lambda each: kept.add(each.shape) or each, lambda each: each):
        policy(EPISODES)
    shapes = {shape for each in matrices.values() for shape in (each.form.shape, each.dequantized().mT.shape)}
    assert kept & {each.codes.shape for each in matrices.values()} and not kept & shapes
    served = assert_on_policy(policy, versions=[0])._model
    assert not served.state_dict().keys() & matrices.keys()
    for name, matrix in packed.packed_matrices(served).items():
        assert matrix.codes.data_ptr() == matrices[name].codes.data_ptr()


@pytest.mark.parametrize(
    "name", ["nf4", "mxfp4", *(pytest.param(name, marks=pytest.mark.slow) for name in ("fp4", "int8", "fp8"))]
)
def test_a_quantised_checkpoint_is_read_as_its_values_and_takes_an_adapter(name, tmp_path):
    expected = dict(CHECKPOINTS[name](tmp_path).state_dict())
    whole = Policy.load(ModelSpec(str(tmp_path)), torch.float32, seed=0)
    torch.testing.assert_close(dict(whole.trainable()), {key: expected[key] for key in whole.trainable()})
    assert whole.trainable().keys() == dict(whole.model.named_parameters()).keys()
    for quantize in (None, "nf4"):
        spec = ModelSpec(str(tmp_path), lora=Lora(4), quantize=quantize)
        policy = Policy.load(spec, torch.float32, seed=0)
        assert bool(packed.packed_matrices(policy.model)) == bool(quantize or name in ("nf4", "fp4"))
        if not quantize:
            torch.testing.assert_close(dict(policy.base_weights()), expected)
            assert Policy.load(spec, torch.bfloat16, seed=0).origin == policy.origin
        assert_on_policy(policy, versions=[0])
        assert_comes_back(policy, spec, tmp_path / f"adapter_{quantize}")


@pytest.mark.parametrize("method", ["gptq", "awq", "compressed-tensors", "unheard_of"])
def test_another_format_is_refused(method, tmp_path):
    rewrite(save_family("smollm3", tmp_path), quant_method=method)
    with pytest.raises(ConfigError, match=f"quantised with {method}, .* model.quantize=nf4"):
        load_model(ModelSpec(str(tmp_path)), torch.float32, seed=0)


def test_layers_that_bitsandbytes_has_transposed_are_refused(tmp_path):
    save_bitsandbytes(tmp_path, save_small_model("gpt2", tmp_path / "plain"), **NF4)
    with pytest.raises(ConfigError, match=r"c_attn\.weight in another layout"):
        load_model(ModelSpec(str(tmp_path)), torch.float32, seed=0)


def test_fp8_blocks_that_transformers_would_misread_are_refused(tmp_path):
    save_fp8(tmp_path, block=96)  # Of 128 rows it would give 64 to each scale.
    with pytest.raises(ConfigError, match=r"blocks of \[96, 96\] do not fill its shape"):
        load_model(ModelSpec(str(tmp_path)), torch.float32, seed=0)


@pytest.mark.slow
@torch.no_grad()
def test_a_reward_model_may_come_in_4_bits(tmp_path):
    kind = AutoModelForSequenceClassification
    kind.from_config(small_config("qwen3")).save_pretrained(tmp_path / "plain")
    import_bitsandbytes()
    stored = kind.from_pretrained(tmp_path / "plain", quantization_config=BitsAndBytesConfig(**NF4))
    stored.save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    model, _ = load_frozen(kind, str(tmp_path), "cpu", trusted=False)
    tokens = torch.arange(3, 20)[None]
    assert packed.packed_matrices(model)
    torch.testing.assert_close(model(tokens).logits, stored.dequantize(torch.float32)(tokens).logits)
