"""What only vLLM on a GPU can show."""

from contextlib import closing

import pytest
import torch

from components.engines.vllm.spec import Vllm, VllmServer, why_unusable
from orchestrator.runs.folder import RunFolder
from tests.engines import SITE, STOPS, gaps, in_order, load_policy, long_requests, poll_for, requests, supervisors
from tests.runs import command
from tests.small_models import nudge

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU"),
    pytest.mark.skipif(bool(why_unusable()), reason=str(why_unusable())),
]
two_gpus = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="it takes two GPUs")
GPU = torch.device("cuda", 0)
EAGER = {"enforce_eager": True}


def assert_serves(engine, policy):
    """In bfloat16, rounding gives about 0.02, and one `nudge` some 0.3."""
    assert gaps(policy, requests(), engine.generate(requests())).mean() < (
        1e-3 if policy.dtype == torch.float32 else 0.05
    )


@pytest.mark.parametrize(("rank", "dtype"), [(0, torch.float32), (4, torch.bfloat16)], ids=["full", "adapter"])
def test_it_frees_its_memory_asleep_and_wakes_with_the_new_weights(tied_model, rank, dtype):
    policy = nudge(load_policy(tied_model, rank, dtype))
    with closing(Vllm(gpu_share=0.2, options=EAGER).start(policy, GPU, STOPS, SITE)) as engine:
        engine.sync(policy.place(GPU), version=0)
        for version in (1, 2):
            assert_serves(engine, policy)
            awake, total = torch.cuda.mem_get_info()
            engine.sleep()
            assert torch.cuda.mem_get_info()[0] - awake > 0.05 * total
            engine.sync(nudge(policy.cpu(), version).place(GPU), version)
        assert_serves(engine, policy)


@two_gpus
def test_weights_travel_by_nccl_also_to_a_server_that_was_killed(tied_model, tmp_path):
    policy = load_policy(tied_model)
    spec = VllmServer(servers=1, transfer="nccl", gpu_share=0.2, weights_dir=str(tmp_path), options=EAGER)
    with closing(spec.start(policy, GPU, STOPS, SITE)) as engine:
        for version in (0, 1):
            engine.sync(nudge(policy.cpu(), version).place(GPU), version)
            assert_serves(engine, policy)
        assert not list(tmp_path.rglob("*.safetensors"))
        asked = long_requests()
        engine.submit(asked)
        supervisors()[0].children()[0].kill()
        assert gaps(policy, asked, in_order(poll_for(engine, len(asked)))).mean() < 1e-3
        engine.sync(nudge(policy.cpu(), 2).place(GPU), version=2)
        assert_serves(engine, policy)


def test_the_rehearsal_learns_on_vllm_by_default(project, capsys):
    assert command("model=tiny", "data=toy", "hardware=gpu", "run_dir=run", "tracking.enabled=false") == 0
    assert "in the trainer's process" in capsys.readouterr().out
    assert RunFolder(project / "run").metrics()[-1]["eval/pass_at_1"] > 0.7


@two_gpus
def test_one_engine_spans_two_sharded_ranks(project, tied_model):
    engine = ("engine=vllm", "engine.tensor_parallel=2", "engine.options.enforce_eager=true")
    small = ("model=tiny", f"model.path={tied_model}", "data=toy", "reward=random", "steps=4", "sampling.max_tokens=16")
    assert command(*small, *engine, "hardware=fsdp", "hardware.devices=2", "run_dir=run", "tracking.enabled=false") == 0
    assert max(line["policy/gap"] for line in RunFolder(project / "run").metrics()[1:]) < 0.05
