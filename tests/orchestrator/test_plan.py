import dataclasses
import functools
import json
import socket

import pytest
from transformers import AutoConfig

from components.models.shape import Shape
from components.models.spec import ModelSpec
from orchestrator.config import catalogue
from orchestrator.config.compose import compose
from orchestrator.planning import machines
from orchestrator.planning.shapes import config_of
from tests.runs import command

MODELS = sorted(catalogue.groups()["model"].keys() - {"custom"})
HARDWARE = sorted(catalogue.groups()["hardware"])


@pytest.fixture
def plan(capsys, monkeypatch):
    def no_network(*arguments):
        raise AssertionError("`plan` reached for the network")

    def planned(*words):
        with monkeypatch.context() as patch:
            patch.setattr(socket.socket, "connect", no_network)
            assert command("plan", "--gpu", "h100", "--json", *" ".join(words).split()) == 0
        return json.loads(capsys.readouterr().out)

    return planned


def part(plan, phase, name):
    return plan["parts"].get(phase, {}).get(name, 0)


def assert_fits_or_names_settings_that_do(plan, *typed):
    found = plan(*typed)
    assert found["fits"] or (found["problems"] and found["fits_with"])
    for overrides in found["fits_with"]:
        assert plan(*typed, *overrides)["fits"], overrides


@pytest.mark.parametrize(
    ("model", "hardware"), [*zip(MODELS[::5], HARDWARE[1::2], strict=False), ("qwen3-32b", "cpu"), ("qwen3-32b", "gpu")]
)
def test_a_preset_fits_or_plan_names_settings_that_do(plan, model, hardware):
    assert_fits_or_names_settings_that_do(plan, f"model={model}", f"hardware={hardware}")


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_every_preset_fits_or_plan_names_settings_that_do(plan, model):
    for hardware in HARDWARE:
        for engine in ("native", "vllm") if "vision" not in model and "vlm" not in model else ("native",):
            assert_fits_or_names_settings_that_do(plan, f"model={model}", f"hardware={hardware}", f"engine={engine}")


@pytest.mark.parametrize("engine", ["native", "vllm"])
@pytest.mark.parametrize("model", ["qwen3-1.7b", "qwen2.5-3b", "qwen3-4b"])
def test_the_presets_for_one_gpu_fit_it_with_no_further_key(plan, model, engine):
    found = plan(f"model={model} data=gsm8k engine={engine}")
    assert found["fits"] and found["gpu_gb"] < 85.5 and found["cached_sequences"] >= 4


@pytest.mark.parametrize(
    ("path", "billions"),
    # As the models' cards give them.
    [("Qwen/Qwen2.5-0.5B-Instruct", 0.49), ("Qwen/Qwen2.5-7B-Instruct", 7.61), ("Qwen/Qwen3-32B", 32.8)],
)
def test_a_presets_shape_has_its_published_size(path, billions):
    assert Shape.of(config_of(ModelSpec(path))).weights / 1e9 == pytest.approx(billions, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SmolLM2-135M-Instruct", "SmolLM2-360M-Instruct", "SmolVLM-256M-Instruct"])
def test_a_presets_shape_is_that_of_its_config_on_the_hub(name):
    path = f"HuggingFaceTB/{name}"
    ours, theirs = Shape.of(config_of(ModelSpec(path))), Shape.of(AutoConfig.from_pretrained(path))
    assert dataclasses.replace(ours, capabilities=theirs.capabilities) == theirs
    of_the_miniature = {"miniature": None, "head_factor": None}
    assert vars(ours.capabilities) | of_the_miniature == vars(theirs.capabilities) | of_the_miniature


@pytest.mark.parametrize(
    ("typed", "name", "gigabytes"),
    # Qwen3-8B has 8.191 billion weights, and an adapter of rank 16 has 43.6 million.
    # Of the former, 1.245 billion are embedding and head.
    [
        ("", "weights and optimiser", 16 * 8.191),
        ("hardware=node", "weights and optimiser", 16 * 8.191 / 8),
        ("hardware=node hardware.replicas=2", "weights and optimiser", 16 * 8.191 / 4),
        ("hardware.offload=true", "weights and optimiser", 0),
        ("model.lora.rank=16", "weights and optimiser", 2 * 8.191 + 16 * 0.0436),
        ("model.lora.rank=16 model.quantize=nf4", "weights and optimiser", 4.5 / 8 * 6.946 + 2 * 1.245 + 16 * 0.0436),
        ("model.lora.rank=16 model.quantize=nf4", "the engine's weights", 2 * 1.245),
        ("optimizer=muon", "weights and optimiser", 12 * 6.946 + 16 * 1.245),
        ("optimizer=adamw_8bit", "weights and optimiser", (10 + 8 / 256) * 6.946 + 16 * 1.245),
        ("algo.beta=0.1", "reference", 4 * 8.191),
        ("algo.beta=0.1 model.lora.rank=16", "reference", 0),
        ("algo.beta=0.1 model.lora.rank=16 algo/reference=moving_average", "reference", 4 * 0.0436),
        ("algo=ppo algo/critic=own_model algo.critic.path=Qwen/Qwen3-0.6B", "critic", 16 * 0.596),
        ("algo=on_policy_distill algo.teacher.path=Qwen/Qwen3-32B", "teacher", 2 * 32.762),
        ("reward=judge reward.judge.model=Qwen/Qwen3-4B", "judges and reward models", 2 * 4.022),
        ("watch=reward_model watch.model.path=Qwen/Qwen3-4B", "judges and reward models", 2 * 4.022),
        ("reward=judge reward.judge.model=any reward.judge.url=http://localhost:1/v1", "judges and reward models", 0),
    ],
)
def test_each_model_takes_what_is_worked_out_by_hand(plan, typed, name, gigabytes):
    assert part(plan("model=qwen3-8b engine=native", typed), "resident", name) == pytest.approx(gigabytes, abs=0.02)


def test_main_memory_disk_and_the_time_to_save_by_hand(plan):
    typed = "model=qwen3-32b hardware=nodes hardware.nodes=4 engine=vllm engine.tensor_parallel=4"
    found = plan(typed)
    # 32 ranks write 64 blocks of 1.95 GB, and an embedding and a head of 3.11: the first two ranks one of those and a
    # block, two ranks three blocks, and the others two. A node's 8 ranks also have 0.81 GB of buffers each.
    writing = 2 * 3.112 + (2 + 2 * 3 + 4 * 2) * 1.950 + 8 * 0.805
    assert part(found, "host", "a checkpoint as it is written") == pytest.approx(writing, abs=0.1)
    assert found["fits"] and found["host_gb"] < 150 and not plan(typed, "hardware.memory=50G")["fits"]
    # Four checkpoints of 12 bytes a weight, and the download. Each node writes 1 GB a second.
    assert found["disk_gb"] == pytest.approx((4 * 12 + 2) * 32.762, abs=0.1)
    assert (found["save_seconds"], found["settings"]["hardware.time_to_save"]) == (98, 120 + 196)


def test_context_parallelism_divides_the_activations(plan):
    typed = "model=qwen3-8b hardware=node engine=native"
    shared, alone = plan(typed, "hardware.context_parallel=2 batch.max_tokens=32768"), plan(typed)
    assert shared["parts"]["updating"] == alone["parts"]["updating"]


def test_a_hybrid_has_a_kv_cache_for_some_layers_and_a_state_for_the_others(plan, tmp_path):
    """Qwen3-Next: 12 layers have 2 key heads of 256, and 36 a state of 32 × 128 × 128 in float32."""
    AutoConfig.for_model("qwen3_next").save_pretrained(tmp_path)
    found = plan(
        f"model.path={tmp_path} model.lora.rank=1 engine=native --gpu b200 eval.every=0 eval.test=false",
        "batch.prompts=8 batch.samples=8 model.max_prompt_tokens=500 sampling.max_tokens=500 engine.cache_tokens=64000",
    )
    assert part(found, "generating", "recurrent states") == pytest.approx(64 * 36 * 32 * 128 * 128 * 4e-9, abs=0.01)
    assert part(found, "generating", "KV cache") == pytest.approx(64_000 * 12 * 2 * 512 * 2 * 1.6e-9, abs=0.01)


def test_an_evaluation_with_longer_responses_counts(plan):
    cache = functools.partial(part, phase="generating", name="KV cache")
    small = "model=qwen3-0.6b engine=native batch.prompts=1 model.max_prompt_tokens=100 sampling.max_tokens=256"
    # 114,688 bytes a token, and 1.6 places for each: 8 responses in training, 200 in an evaluation.
    assert cache(plan(small, "eval.every=0")) == pytest.approx(8 * 356 * 114_688 * 1.6e-9, abs=0.01)
    assert cache(plan(small, "eval.max_tokens=900")) == pytest.approx(200 * 1000 * 114_688 * 1.6e-9, abs=0.01)
    bounded = plan(small, "eval.max_tokens=16000")
    assert bounded["fits"] and 60 < cache(bounded) < 85.5 - 9.5


def test_vllm_gets_what_the_trainer_leaves_unless_a_share_is_given(plan):
    typed = "model=qwen3-8b hardware=node engine=vllm sampling.max_tokens=8192"
    assert not plan(typed, "engine.gpu_share=0.2")["fits"]
    found = plan(typed)
    assert found["fits"] and 0.5 < found["settings"]["engine.gpu_share"] < 1 - 16.4 / 85.5


def test_longer_responses_give_the_servers_more_of_the_gpus(plan):
    short, long = (
        plan(f"model=qwen3-8b hardware=node sampling.max_tokens={tokens}")["split"] for tokens in (256, 16384)
    )
    assert short["server_gpus"] < short["trainer_gpus"] and long["server_gpus"] > long["trainer_gpus"]
    assert plan("model=qwen3-8b hardware=node sampling.max_tokens=16384", *long["overrides"])["fits"]


def test_eval_needs_only_the_engine(plan):
    assert plan("model=qwen3-14b engine=vllm --eval")["fits"] and not plan("model=qwen3-14b engine=vllm")["fits"]


def test_it_speaks_plainly_of_a_model_that_is_only_a_config(tmp_path, capsys):
    AutoConfig.for_model("qwen3_moe").save_pretrained(tmp_path)
    assert command("plan", f"model.path={tmp_path}", "--gpu", "A100-40GB") == 0
    said = capsys.readouterr().out
    assert "15.4B weights, on 1 × A100 40 GB" in said and "It does not fit.\nEach GPU needs" in said
    assert command("plan", "--gpu", "h1000") != 0 and "Did you mean h100?" in capsys.readouterr().err


def test_lora_gets_a_higher_learning_rate_unless_one_is_typed():
    def rate(*overrides):
        return compose(overrides).config["optim"]["lr"]

    assert (rate("model=qwen3-8b"), rate("model=qwen3-8b", "model.lora.rank=8")) == (1e-6, 1e-5)
    assert rate("model=qwen3-8b", "model.lora.rank=8", "optim.lr=3e-6") == 3e-6


def test_a_control_groups_limit_is_the_machines_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(machines, "_CGROUP_ROOT", tmp_path)
    unlimited = machines.host_memory()
    for file in (tmp_path / "memory.max", tmp_path / "memory" / "memory.limit_in_bytes"):
        file.parent.mkdir(exist_ok=True)
        file.write_text("1000000\n")
    assert unlimited > 10**9 and machines.host_memory() == 10**6
