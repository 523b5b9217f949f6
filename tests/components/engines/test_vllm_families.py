"""Each family on a real vLLM: after a sync of changed weights, it samples from what the trainer computes."""

import random
import subprocess
import sys
from contextlib import closing

import pytest
import torch

from components.engines.base import Decoding, EngineContext, Request
from components.engines.vllm import weight_warnings
from components.engines.vllm.arguments import environment
from components.engines.vllm.spec import Vllm, VllmServer
from components.models.policy import Policy
from components.models.spec import Lora, ModelSpec
from components.utils.processes import child_environment
from tests.engines import gaps
from tests.episodes import episode
from tests.families import IMAGE, VIDEO
from tests.runs import train
from tests.small_models import nudge
from tests.vllm_families import UNDER_VLLM

pytestmark = pytest.mark.vllm
slow = pytest.mark.slow

CPU = torch.device("cpu")
SMALL_CACHE = {"kv_cache_memory_bytes": 1 << 27}
SERVED = [name for name, expected in UNDER_VLLM.items() if not expected.refusal]
REFUSED = [name for name in UNDER_VLLM if name not in SERVED]
STOPS = {IMAGE, VIDEO}
"""A random model samples these placeholders. transformers' Gemma 4 then reads them as padding, and vLLM's does not."""
ASKED = [  # Some are longer than the attention windows.
    Request(tuple(random.Random(seed).choices(range(250), k=length)), seed, Decoding(16))
    for seed, length in enumerate((3, 9, 9, 24, 40, 70))
]


def cases(*combinations, quick=()):
    return [pytest.param(*each, marks=() if each in quick else slow) for each in combinations]


def check_syncs(engine_spec, spec, precision="float32"):
    """Sync twice, since a reload may differ from the first load. Returns whether vLLM was sent an adapter."""
    policy = Policy.load(spec, getattr(torch, precision), seed=0)
    exact = policy if precision == "float32" else Policy.load(spec, torch.float32, seed=0)
    weight_warnings.take()
    with closing(engine_spec(options=SMALL_CACHE).start(policy, CPU, STOPS, EngineContext(longest=256))) as engine:
        engine.sync(policy, version=0)
        for version in (1, 2):
            before = engine.generate(ASKED)
            for each in {policy, exact}:
                nudge(each, version)
            engine.sleep()
            engine.sync(policy, version)
            stale, completions = gaps(policy, ASKED, before).mean(), engine.generate(ASKED)
            found = gaps(policy, ASKED, completions)
            print(f"gap after sync {version}: mean {found.mean():.1e}, max {found.max():.1e}; before it {stale:.2f}")
            if exact is policy:
                assert found.max() < 1e-4 and stale > 0.02
            else:
                assert found.mean() < 2 * own_rounding(policy, exact, completions) < stale / 5
        assert not weight_warnings.take()
        return engine._model.has_adapter


@torch.no_grad()
def own_rounding(rounded, exact, completions):
    episodes = [episode(request.prompt, done.tokens) for request, done in zip(ASKED, completions, strict=True)]
    return (rounded(episodes) - exact(episodes)).abs().mean()


@pytest.mark.parametrize(
    ("name", "rank"),
    cases(*((name, rank) for name in SERVED for rank in (0, 4)), quick=[("gpt_oss", 0), ("gemma3", 4), ("olmo3", 0)]),
)
def test_in_process_the_gap_after_a_sync_is_rounding(saved_family, name, rank):
    expected = UNDER_VLLM[name]
    as_adapter = check_syncs(Vllm, ModelSpec(str(saved_family(name)), lora=Lora(rank)), expected.precision)
    assert as_adapter == bool(rank and not expected.merges_lora)


@slow
@pytest.mark.parametrize("name", SERVED)
def test_on_a_server_the_gap_after_a_sync_is_rounding(saved_family, name):
    """With LoRA, which sends whole weights too: as its base, or merged."""
    expected = UNDER_VLLM[name]
    as_adapter = check_syncs(VllmServer, ModelSpec(str(saved_family(name)), lora=Lora(4)), expected.precision)
    assert as_adapter != expected.merges_lora


ADAPTERS = {
    "rsLoRA": ({"lora": Lora(4, rslora=True)}, None),
    "DoRA": ({"lora": Lora(4, dora=True)}, "DoRA"),
    "a trained head": ({"lora": Lora(4, modules_to_save=["lm_head"])}, "modules to save"),
    "a 4-bit base": ({"lora": Lora(4), "quantize": "nf4"}, None),
    "attention beside experts": ({"lora": Lora(4, targets=["q_proj", "v_proj"])}, "experts on a CPU"),
    "4-bit experts": ({"lora": Lora(4), "quantize": "nf4"}, "adapters on experts"),
}


@pytest.mark.parametrize(
    "kind", [each if each in ("rsLoRA", "DoRA") else pytest.param(each, marks=slow) for each in ADAPTERS]
)
def test_an_adapter_is_served_whole_or_merged_with_the_reason(saved_family, caplog, kind):
    settings, reason = ADAPTERS[kind]
    folder = saved_family("qwen3_moe" if "experts" in kind else "gemma3")
    assert check_syncs(Vllm, ModelSpec(str(folder), **settings)) == (reason is None)
    assert (f"because of {reason}" in caplog.text) == (reason is not None)


@pytest.mark.parametrize("name", cases(*((name,) for name in REFUSED), quick=[("qwen3_5",)]))
@pytest.mark.usefixtures("with_bfloat16")
def test_a_run_is_refused_with_the_reason(project, saved_family, name):
    words = (f"model.path={saved_family(name)}", f"hardware.precision={UNDER_VLLM[name].precision}", "engine=vllm")
    run = train(project / "run", *words, code=1)
    assert "torchvision" in run.status()[1] and "engine=native" in run.status()[1]
    assert not run.metrics_file.exists()


@slow
@pytest.mark.parametrize("name", REFUSED)
def test_vllm_cannot_serve_a_refused_family_from_its_own_folder(saved_family, name):
    code = "import sys, vllm; vllm.LLM(sys.argv[1], skip_tokenizer_init=True, language_model_only=True)"
    variables = child_environment(environment(CPU, networked=False))
    ended = subprocess.run([sys.executable, "-c", code, saved_family(name)], env=variables, capture_output=True)
    assert ended.returncode and b"No module named 'torchvision'" in ended.stdout + ended.stderr


@slow
@pytest.mark.parametrize(
    ("name", "words"), [("gemma3", "model.lora.rank=4"), ("smollm3", ""), ("qwen3_moe", "hardware.strategy=fsdp")]
)
def test_a_run_trains_with_no_gap(project, saved_family, name, words):
    short = ("steps=2", "eval.every=0", "sampling.max_tokens=8", "optim.lr=1e-2")
    run = train(project / "run", f"model.path={saved_family(name)}", "engine=vllm", *short, *words.split())
    trained = [line for line in run.metrics() if line["step"]]
    assert len(trained) == 2 and all(line["policy/gap"] < 1e-4 for line in trained)
