import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from components.models.policy import Policy
from components.models.spec import Lora, ModelSpec
from tests.episodes import episode
from tests.families import family_model, save_family
from tests.quantized_checkpoints import CHECKPOINTS, NF4, with_bitsandbytes
from tests.runs import QUICK, assert_resumes, command, train

FOUR_BIT = ("model.quantize=nf4", "model.lora.rank=4")
TOKENS = torch.arange(3, 43)[None]
SOUP = ("algo.beta=0.1", "algo/reference=soup", "algo.reference.path=builtin:tiny:1")
SHORT = ("sampling.max_tokens=6", "eval.max_tokens=6")


def assert_on_policy(run):
    steps = [line for line in run.metrics() if "policy/gap" in line]
    assert steps and max(line["policy/gap"] for line in steps) < 1e-4
    assert all(line["optim/grad_norm"] > 0 for line in steps)


def test_a_4_bit_run_starts_at_its_reference_samples_on_policy_and_resumes(tmp_path):
    run = train(tmp_path / "run", *FOUR_BIT, "algo.beta=0.1")
    kl = [line["policy/kl"] for line in run.metrics() if "policy/kl" in line]
    assert kl[0] == 0 < kl[-1]
    assert_on_policy(run)
    assert_resumes(run)


@pytest.mark.parametrize(
    ("choices", "advice"),
    [(["model.quantize=nf4"], "model.lora.rank=16"), ([*FOUR_BIT, *SOUP], "algo/reference=frozen")],
)
def test_what_needs_plain_weights_is_refused_before_the_run_begins(choices, advice, tmp_path, capsys):
    assert command(*QUICK, f"run_dir={tmp_path / 'run'}", *choices) == 2
    assert advice in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_soup_with_a_4_bit_checkpoint_is_refused(tmp_path, capsys):
    CHECKPOINTS["nf4"](tmp_path / "base")
    train(tmp_path / "run", f"model.path={tmp_path / 'base'}", "model.lora.rank=4", *SOUP, code=2)
    assert "algo/reference=frozen" in capsys.readouterr().err


@pytest.mark.slow
def test_both_exports_behave_as_the_trained_policy_does(tmp_path, capsys, caplog):
    base = save_family("smollm3", tmp_path / "base")
    family_model("smollm3").bfloat16().save_pretrained(base)
    run = train(tmp_path / "run", f"model.path={base}", *FOUR_BIT, *SHORT)
    spec = ModelSpec(str(base), lora=Lora(4), quantize="nf4")
    policy = Policy.load(spec, torch.float32, seed=0, saved=run.path / "checkpoints/step_000004/model")
    logits = policy.model(TOKENS).logits
    torch.testing.assert_close(
        AutoModelForCausalLM.from_pretrained(run.model_dir)(TOKENS).logits, logits, atol=1e-4, rtol=0
    )

    assert command("export", run.path, tmp_path / "adapter") == 0
    assert "bnb_4bit_quant_type='nf4'" in "".join(capsys.readouterr())
    errors = [  # In evaluation mode, bitsandbytes' CPU kernel takes only widths that are a multiple of 64.
        (PeftModel.from_pretrained(each, tmp_path / "adapter").train()(TOKENS).logits - logits).abs().mean()
        for each in (with_bitsandbytes(base, **NF4), AutoModelForCausalLM.from_pretrained(base))
    ]
    assert errors[0] < errors[1] / 5  # Those two compute in bfloat16.

    Policy.load(ModelSpec(str(run.path), lora=Lora(4), quantize="nf4"), torch.float32, seed=0)
    assert "rounding it again undoes" in caplog.text


def test_an_evaluation_without_an_adapter_gets_the_same_rounded_weights():
    specs = (
        ModelSpec("builtin:tiny", lora=Lora(rank), quantize=form) for rank, form in ((0, "nf4"), (4, "nf4"), (0, None))
    )
    rounded, packed, plain = (Policy.load(spec, torch.float32, seed=0)([episode((1, 2), (3, 4))]) for spec in specs)
    assert torch.allclose(rounded, packed, atol=1e-5) and not torch.allclose(rounded, plain, atol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "choices",
    [
        ("hardware=fsdp", "hardware.devices=2", "model.lora.dora=true", "model.gradient_checkpointing=true"),
        ("hardware=ddp", "hardware.devices=2", "optimizer=muon"),
        ("algo=ppo", "algo/critic=own_model", "optimizer=adamw_8bit"),
        ("algo=xpo", "model.lora.rslora=true", "model.lora.modules_to_save=[lm_head]"),
        ("algo.beta=0.1", "algo/reference=moving_average"),
    ],
    ids=lambda choices: choices[1] if "beta" in choices[0] else choices[0],
)
def test_it_goes_with_other_choices(choices, tmp_path):
    base = save_family("qwen3_moe", tmp_path / "base")
    run = train(tmp_path / "run", f"model.path={base}", *FOUR_BIT, *SHORT, *choices)
    assert_on_policy(run)
    assert_resumes(run)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rank"), [("nf4", 4), ("nf4", 0), ("fp8", 4), ("fp8", 0), ("mxfp4", 4), ("mxfp4", 0)])
def test_a_run_on_a_quantised_checkpoint_resumes_and_exports_a_plain_model(name, rank, tmp_path):
    start = CHECKPOINTS[name](tmp_path / "base")(TOKENS).logits
    run = train(tmp_path / "run", f"model.path={tmp_path / 'base'}", f"model.lora.rank={rank}", "optim.lr=1e-5", *SHORT)
    assert_on_policy(run)
    assert_resumes(run)
    result = AutoModelForCausalLM.from_pretrained(run.model_dir)
    assert not hasattr(result.config, "quantization_config")
    assert 1e-4 < (result(TOKENS).logits - start).abs().mean() < 0.05


@pytest.mark.vllm
@pytest.mark.slow
@pytest.mark.usefixtures("project")
@pytest.mark.parametrize("merged", [False, True])
def test_vllm_samples_from_the_rounded_weights(merged, tmp_path):
    base = save_family("smollm3", tmp_path / "base")
    choices = (*FOUR_BIT, f"model.path={base}", f"engine.merge_lora={merged}")
    assert_on_policy(train(tmp_path / "run", "engine=vllm", *choices, *SHORT, "steps=2", "eval.every=0"))
