import subprocess
import sys

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

from components.engines.base import Decoding, Request
from components.engines.spec import Native
from components.errors import ConfigError
from components.models import adapter_files, lora
from components.models.lora_targets import adapted_names
from components.models.moe.experts import use_grouped_experts
from components.models.policy import Policy
from components.models.spec import Lora, ModelSpec
from tests.episodes import episode
from tests.families import FAMILIES, family_config, family_model, loader_of, save_family
from tests.small_models import nudge, small_config

TOKENS = torch.arange(3, 43).view(2, 20)
KINDS = {
    "plain": Lora(3),
    "rslora": Lora(4, rslora=True),
    "dora": Lora(4, dora=True),
    "whole_head": Lora(4, modules_to_save=["lm_head", "norm"]),
    "whole_embedding": Lora(4, modules_to_save=["embed_tokens"]),
}
QUICK = [("gpt_oss", "plain"), ("deepseek_v3", "rslora"), ("glm4_moe", "dora"), ("smollm3", "whole_head")]
SLOW = [(family, "plain") for family in FAMILIES] + [(f, kind) for f in ("gemma3", "qwen3_moe") for kind in KINDS]
CASES = QUICK + [pytest.param(*case, marks=pytest.mark.slow) for case in dict.fromkeys(SLOW) if case not in QUICK]


def adapted(family, settings):
    model = family_model(family)
    return model, lora.add_adapter(model, ModelSpec("base", lora=settings), seed=0)


def trained(model):
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


@torch.no_grad()
def train_at_random(model):
    for weight in trained(model).values():
        weight.add_(0.03 * torch.randn_like(weight))


@pytest.mark.parametrize(("family", "kind"), CASES)
@torch.no_grad()
def test_an_adapter_means_the_same_to_peft_when_merged_and_when_read_back(family, kind, tmp_path):
    start = family_model(family)(TOKENS).logits
    model, config = adapted(family, KINDS[kind])
    torch.testing.assert_close(model(TOKENS).logits, start, atol=2e-5, rtol=0)
    train_at_random(model)
    logits = model(TOKENS).logits
    assert (logits - start).abs().max() > 0.05
    with lora.adapter_off(model):
        torch.testing.assert_close(model(TOKENS).logits, start, atol=2e-5, rtol=0)
    torch.testing.assert_close(dict(lora.plain_weights(model)), family_model(family).state_dict(), atol=0, rtol=0)

    adapter_files.write(config, trained(model), tmp_path)
    merged, again = family_model(family), family_model(family)
    merged.load_state_dict(dict(lora.merged_weights(model)))
    lora.add_adapter(again, ModelSpec("base", lora=KINDS[kind]), seed=1, saved=tmp_path)
    lora.load_adapter(again, tmp_path)
    use_grouped_experts(again)
    for other in (PeftModel.from_pretrained(family_model(family), tmp_path), merged, again):
        torch.testing.assert_close(other(input_ids=TOKENS).logits, logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("family", "kind"), CASES)
def test_the_native_engine_serves_each_kind_of_adapter(family, kind, tmp_path):
    policy = Policy.load(ModelSpec(str(save_family(family, tmp_path)), lora=KINDS[kind]), torch.float32, seed=0)
    engine = Native().start(policy, torch.device("cpu"), ())
    for version in (0, 1):
        engine.sync(nudge(policy, version), version)
        (done,) = engine.generate([Request((1, 2, 3), 0, Decoding(4))])
        assert policy([episode((1, 2, 3), done.tokens)]).tolist() == pytest.approx(done.logprobs, abs=1e-4)


@pytest.mark.parametrize("kind", ["plain", "dora", "whole_head"])
@torch.no_grad()
def test_in_bfloat16_a_new_adapter_equals_its_reference_exactly(kind, tmp_path):
    policy = Policy.load(ModelSpec(str(save_family("glm4_moe", tmp_path)), lora=KINDS[kind]), torch.bfloat16, seed=0)
    episodes = [episode((1, 2, 3), range(4, 30))]
    assert {weight.dtype for weight in policy.trainable().values()} == {torch.float32}
    assert torch.equal(policy(episodes), policy.frozen()(episodes))


def selected(family, **settings):
    with torch.device("meta"):
        model = loader_of(family).from_config(family_config(family))
    names = adapted_names(model, ModelSpec("base", lora=Lora(4, **settings)))
    return {name.partition("layers.1.")[2] for name in names if "layers.1." in name}, names


def test_all_linear_takes_the_experts_and_no_router_head_or_vision_tower():
    block, names = selected("gemma4_moe")
    assert {name for name in block if "self_attn" not in name} == {
        *("mlp.gate_proj", "mlp.up_proj", "mlp.down_proj", "experts.gate_up_proj", "experts.down_proj")
    }
    assert all(name.startswith("model.language_model.layers.") for name in names)
    assert "mlp.shared_expert_gate" not in selected("qwen3_next")[0]


def test_the_usual_names_of_an_mlp_select_the_experts():
    assert selected("qwen3_moe", targets=["gate_proj", "up_proj"])[0] == {"mlp.experts.gate_up_proj"}
    assert selected("gpt_oss", targets="down_proj")[0] == {"mlp.experts.down_proj"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"targets": ["gate"]}, "includes model.layers.0.mlp.gate"),
        ({"targets": ["gate_proj"]}, "has no gate_proj.*gate_up_proj"),
        ({"targets": ["down_proj"], "dora": True}, "no DoRA for experts"),
        ({"modules_to_save": ["lm_haed"]}, "has no lm_haed.*lm_head"),
        ({"modules_to_save": ["experts"]}, "more than a plain layer"),
    ],
)
def test_what_cannot_be_adapted_is_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        selected("qwen3_moe", **settings)


def test_all_linear_leaves_out_the_layers_whose_adapters_mamba_would_ignore():
    model = AutoModelForCausalLM.from_config(small_config("mamba"))
    names = adapted_names(model, ModelSpec("base", lora=Lora(4)))
    assert {name.rpartition(".")[2] for name in names} == {"in_proj", "x_proj"}
    for target in ("out_proj", "dt_proj"):
        with pytest.raises(ConfigError, match=rf"includes backbone.layers.0.mixer.{target}, .* would ignore"):
            adapted_names(model, ModelSpec("base", lora=Lora(4, targets=target)))


@pytest.mark.slow
def test_importing_bitsandbytes_asks_for_no_kernel_from_the_hub():
    program = """
import kernels, sys
asked = []
kernels.get_kernel = lambda *arguments, **named: asked.append(arguments)
import components.models.lora
assert "bitsandbytes" in sys.modules and sys.modules["kernels"] is kernels and not asked
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_saved_adapter_keeps_its_layers_where_all_linear_now_means_more(tmp_path):
    old = get_peft_model(family_model("gpt_oss"), LoraConfig(r=4, lora_alpha=8, target_modules="all-linear"))
    train_at_random(old)
    old.save_pretrained(tmp_path)
    model = family_model("gpt_oss")
    lora.add_adapter(model, ModelSpec("base", lora=Lora(4)), seed=0, saved=tmp_path)
    lora.load_adapter(model, tmp_path)
    assert len(trained(model)) == len(trained(old))
    torch.testing.assert_close(model(TOKENS).logits, old(TOKENS).logits)
