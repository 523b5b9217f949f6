"""An engine that computes another model is stopped before it has a result, and a healthy one is not."""

import subprocess
import sys

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from components.engines.native.engine import NativeEngine
from components.engines.vllm import weight_warnings
from components.models.policy import Policy
from components.models.tiny import tiny_tokenizer
from components.utils.processes import CODE_ROOT
from orchestrator.runs.folder import RunFolder
from tests.runs import QUICK, RANDOM, command
from tests.small_models import FAST, UNUSUAL

COMMANDS = pytest.mark.parametrize("kind", ["train", "eval"])


def start(kind, model, *overrides):
    small = ("steps=1", "eval.problems=4", "sampling.max_tokens=8", "batch.prompts=1")
    return command(kind, *QUICK, *RANDOM, *small, f"model.path={model}", "run_dir=run", *overrides)


def assert_stopped_with_nothing_recorded(run):
    status, reason = run.status()
    assert status == "failed" and "does not compute this model" in reason
    assert run.metrics() == [] and not run.evals()


@COMMANDS
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_an_engine_that_lost_one_matrix_is_stopped(project, saved_model, monkeypatch, with_bfloat16, kind, precision):
    load = NativeEngine.load_weights

    def without_one(engine, weights, version):
        load(engine, ((name, weight * ("0.mlp.down" not in name)) for name, weight in weights), version)

    monkeypatch.setattr(NativeEngine, "load_weights", without_one)
    assert start(kind, saved_model("llama"), f"hardware.precision={precision}") != 0
    assert_stopped_with_nothing_recorded(RunFolder(project / "run"))


@pytest.mark.parametrize("name", ["gemma3_text", "mamba"])
def test_a_healthy_model_in_bfloat16_is_not_stopped(project, saved_model, with_bfloat16, name):
    assert start("eval", saved_model(name), with_bfloat16) == 0


@pytest.mark.slow
@COMMANDS
@pytest.mark.parametrize("rank", [0, 4])
@pytest.mark.parametrize("name", [*FAST, *UNUSUAL])
def test_no_healthy_architecture_in_bfloat16_is_stopped(project, saved_model, with_bfloat16, name, rank, kind):
    targets = ["model.lora.targets=in_proj"] if name == "mamba" else []
    assert start(kind, saved_model(name), with_bfloat16, f"model.lora.rank={rank}", *targets) == 0


def test_a_model_whose_own_rounding_is_large_is_not_stopped_for_it(project, with_bfloat16, monkeypatch):
    """The engine is healthy, but rounds otherwise than the trainer, as vLLM does."""
    serving_model = Policy.serving_model
    monkeypatch.setattr(Policy, "serving_model", lambda policy: serving_model(policy).float())
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        "llama", vocab_size=257, eos_token_id=256, initializer_range=1.0, **FAST["llama"] | {"num_hidden_layers": 12}
    )
    model = AutoModelForCausalLM.from_config(config)
    for layer in model.model.layers:  # Attention so sharp that rounding decides what it reads.
        layer.self_attn.q_proj.weight.data *= 20
    model.save_pretrained("sharp")
    tiny_tokenizer().save_pretrained("sharp")
    assert start("eval", "sharp", with_bfloat16, "guard.max_gap=0.2", "run_dir=strict") != 0
    assert start("eval", "sharp", with_bfloat16) == 0


def test_only_what_vllm_says_about_weights_is_shown(caplog):
    lines = ["WARNING [layerwise.py:266] RotaryEmbedding: Failed to load weights", "WARNING Using the default kernel"]
    weight_warnings.report([*lines, "WARNING [layerwise.py:266] FusedMoE: Failed to load weights"])
    assert caplog.messages == ["vLLM says: FusedMoE: Failed to load weights"]
    assert weight_warnings.take() == ["FusedMoE: Failed to load weights"] and weight_warnings.take() == []


@pytest.mark.parametrize(("share", "warned", "is_stopped"), [(0.8, False, False), (0.8, True, True), (1, True, False)])
def test_after_a_warning_about_weights_only_rounding_is_allowed(
    project, saved_model, monkeypatch, with_bfloat16, share, warned, is_stopped
):
    load = NativeEngine.load_weights

    def slightly_wrong(engine, weights, version):
        weight_warnings.report(["FusedMoE: Failed to load weights"] * warned)
        load(engine, ((name, weight * (share if "mlp.down" in name else 1)) for name, weight in weights), version)

    monkeypatch.setattr(NativeEngine, "load_weights", slightly_wrong)
    assert (start("eval", saved_model("llama"), with_bfloat16) != 0) == is_stopped


@pytest.fixture(scope="module")
def gpt_oss(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt_oss")
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"num_key_value_heads": 1, "head_dim": 64, "num_local_experts": 4, "num_experts_per_tok": 2}
    config = AutoConfig.for_model("gpt_oss", vocab_size=257, eos_token_id=256, pad_token_id=None, **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder


@pytest.mark.vllm
@pytest.mark.parametrize("kind", [pytest.param("train", marks=pytest.mark.slow), "eval"])
def test_gpt_oss_whose_experts_do_not_reach_vllm_is_stopped(project, gpt_oss, kind, monkeypatch):
    from components.engines.vllm.in_process import InProcessEngine

    serve = InProcessEngine._serve

    def without_experts(engine, weights, *rest):
        serve(engine, ((name, weight * (".experts." not in name)) for name, weight in weights), *rest)

    monkeypatch.setattr(InProcessEngine, "_serve", without_experts)
    assert start(kind, gpt_oss, "engine=vllm") != 0
    assert_stopped_with_nothing_recorded(RunFolder(project / "run"))


@pytest.mark.vllm
@pytest.mark.slow
def test_a_model_whose_classes_vllm_rewrites_passes_the_check(project):
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 2}
    tokens = {"vocab_size": 257, "bos_token_id": None, "eos_token_id": 256, "pad_token_id": None}
    config = AutoConfig.for_model("smollm3", num_key_value_heads=1, **sizes, **tokens)
    AutoModelForCausalLM.from_config(config).save_pretrained("own")
    tiny_tokenizer().save_pretrained("own")
    words = ["eval", *QUICK, *RANDOM, "model.path=own", "engine=vllm", "run_dir=run"]
    assert subprocess.run([sys.executable, CODE_ROOT / "run.py", *words]).returncode == 0
