"""Each device mesh of four ranks computes what one rank does."""

import pytest
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

from components.errors import ConfigError
from components.models import weight_files
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.config.preparing import prepare
from orchestrator.planning.mesh import check_mesh
from orchestrator.processes.rank import work
from orchestrator.runs.folder import RunFolder
from orchestrator.stopping.stop import Stop
from orchestrator.trainer.layout import RankLayout
from orchestrator.trainer.parallelism import Parallelism
from orchestrator.trainer.ranks import Ranks
from orchestrator.trainer.setup import Setup, load_policy
from tests.families import family_config, save_family
from tests.gradients import CPU, MIXED, assert_same_updates, config_of, on_ranks, set_up_fork, update_gradients
from tests.resident_memory import peak_bytes, resident_bytes
from tests.runs import QUICK, RANDOM, command, forks, results, train

SHARDED = ["hardware.strategy=fsdp"]
REPLICAS = ["hardware.replicas=2"]
CONTEXT = ["hardware.strategy=fsdp", "hardware.context_parallel=2"]
SMALL_BATCHES, PLAIN = "batch.max_tokens=40", ["fast_path.enabled=false", "batch.max_tokens=100000"]
LORA, CLIPPED = "model.lora.rank=4", "optim.max_grad_norm=0.01"
CRITIC = ["algo=ppo", "algo.critic.warmup=0"]


def assert_gives_the_gradient_of_one_rank(folder, cases):
    """Each case is the overrides of the run, and then any number of meshes."""
    spread = [([*own, *mesh, SMALL_BATCHES], MIXED) for own, *meshes in cases for mesh in meshes]
    found = on_ranks(4, folder, spread)
    expected = [each for own, *meshes in cases for each in [update_gradients([*own, *PLAIN])] * len(meshes)]
    for of_rank in found():
        for pair in zip(of_rank, expected, strict=True):
            assert_same_updates(*pair)


def test_each_mesh_gives_the_gradient_of_one_rank(saved_model, tmp_path):
    run = [f"model.path={saved_model('llama')}", "algo.beta=0.3", "batch.updates=2", CLIPPED]
    assert_gives_the_gradient_of_one_rank(tmp_path, [(run, SHARDED, REPLICAS, CONTEXT)])


@pytest.mark.slow
def test_so_it_does_with_adapters_critics_and_other_models(saved_model, tmp_path):
    llama, other = f"model.path={saved_model('llama')}", save_family("smollm3", tmp_path / "other", seed=1)
    smollm = f"model.path={save_family('smollm3', tmp_path / 'smollm3')}"
    cases = [
        ([llama, LORA, "algo.beta=0.3", "model.gradient_checkpointing=true"], REPLICAS, CONTEXT),
        ([llama, "algo/regularisers=[entropy]"], ["hardware.context_parallel=4"], [*REPLICAS, *CONTEXT]),
        ([llama, LORA, "model.lora.dora=true", "model.lora.modules_to_save=[norm]"], SHARDED),
        ([llama, *CRITIC, "algo/critic=value_head", "batch.updates=2"], REPLICAS, CONTEXT),
        ([llama, *CRITIC, "algo/critic=own_model"], ["hardware.replicas=4"]),
        ([smollm, "algo.beta=0.3", "algo/reference=soup", f"algo.reference.path={other}"], SHARDED),
        ([llama, "batch.updates=2"], [*REPLICAS, "hardware.offload=true"]),
    ]
    assert_gives_the_gradient_of_one_rank(tmp_path, cases)


@pytest.mark.slow
def test_so_it_does_with_experts_and_recurrent_layers(tmp_path):
    names = ("qwen3_moe", "gpt_oss", "qwen3_next", "lfm2", "gemma3")
    paths = {name: f"model.path={save_family(name, tmp_path / name)}" for name in names}
    cases = [
        ([paths["qwen3_moe"]], SHARDED, CONTEXT),
        ([paths["qwen3_moe"], LORA], REPLICAS),
        ([paths["gpt_oss"]], CONTEXT),
        ([paths["qwen3_next"]], SHARDED),
        ([paths["lfm2"], LORA], SHARDED),
        ([paths["gemma3"]], CONTEXT),
    ]
    assert_gives_the_gradient_of_one_rank(tmp_path, cases)


def run_on_four_ranks(path, *overrides):
    """What the launcher starts, as forks, which have done the slow imports."""
    prepare(folder := RunFolder(path), compose([*QUICK, *RANDOM, "hardware.devices=4", *overrides]))
    meeting = path.with_name(f"rendezvous-{len(folder.metrics())}").as_uri()
    run_all([forks.Process(target=_work, args=(path, RankLayout(rank, 4, rank, 4, meeting))) for rank in range(4)])
    return folder


def run_all(ranks):
    try:
        for process in ranks:
            process.start()
        for process in ranks:
            process.join(240)
        assert [process.exitcode for process in ranks] == [0] * 4
    finally:
        for process in ranks:
            process.kill()


def _work(path, layout):
    set_up_fork()
    weight_files.SMALLEST_FILE = 1  # So that several ranks write files of the model.
    assert work(RunFolder(path), layout) == 0


def weights_of(run):
    return {name: each for file in run.model_dir.glob("*.safetensors") for name, each in load_file(file).items()}


@pytest.mark.parametrize(
    ("family", "own", "meshes"),
    [
        ("smollm3", [], [REPLICAS]),
        pytest.param("qwen3_moe", ["algo.beta=0.1"], [SHARDED, REPLICAS, CONTEXT, SHARDED], marks=pytest.mark.slow),
        pytest.param("qwen3_next", [LORA, "model.quantize=nf4"], [REPLICAS, SHARDED], marks=pytest.mark.slow),
        pytest.param("smollm3", [*CRITIC, "algo/critic=own_model"], [CONTEXT, REPLICAS], marks=pytest.mark.slow),
    ],
)
def test_a_checkpoint_of_one_mesh_resumes_on_another(project, family, own, meshes):
    """One rank, then each mesh for a step, then one rank again."""
    overrides = [f"model.path={save_family(family, project / 'model')}", "eval.every=0", "guard.check_reward=0", *own]
    overrides += ["optim.eps=1e-3", "sampling.max_tokens=4", "eval.test=false", "optim.schedule=constant"]
    run = train(project / "run", *overrides, "steps=1")
    for step, mesh in enumerate(meshes, start=2):
        run_on_four_ranks(run.path, *overrides, *mesh, f"steps={step}")
        assert LORA in own or len(list(run.model_dir.glob("*.safetensors"))) > 2
    run, expected = (train(project / name, *overrides, f"steps={len(meshes) + 2}") for name in ("run", "alone"))
    for line, other in zip(results(run), results(expected), strict=True):
        assert line == pytest.approx(other, rel=1e-3, abs=1e-5)
    torch.testing.assert_close(weights_of(run), weights_of(expected), rtol=0, atol=1e-5)


@pytest.mark.slow
def test_in_bfloat16_a_mesh_gives_the_gradient_of_one_rank_up_to_rounding(project):
    run = [f"model.path={save_family('smollm3', project / 'model')}", "hardware.precision=bfloat16"]
    found = on_ranks(4, project, [([*run, *REPLICAS, *CONTEXT, SMALL_BATCHES], MIXED)])
    (expected,), _ = update_gradients([*run, *PLAIN, "hardware.precision=float32"])
    (gradient,), _ = found()[0][0]
    for name, exact in expected.items():
        assert gradient[name].dtype == torch.float32 and (gradient[name] - exact).norm() < 0.05 * exact.norm(), name
    hybrid = f"model.path={save_family('qwen3_next', project / 'hybrid')}"
    whole_run = run_on_four_ranks(project / "run", *run, hybrid, *SHARDED, "steps=2", "eval.every=0", "algo.beta=0.1")
    assert all(line["policy/gap"] < 0.05 for line in whole_run.metrics() if line["step"])


def _load_shard(layout, folder, path):
    set_up_fork()
    with Ranks.joined(layout, CPU, Stop()) as ranks:

        def placed(path):
            job = check(config_of(f"model.path={path}", "hardware.precision=bfloat16", *SHARDED))
            policy = load_policy(job, Setup(trains=True, generates=False, model_path=path), ranks).policy
            Parallelism(ranks, sharded=True, offload=False).place(policy)
            return policy

        placed(str(folder / "small"))  # So that the libraries' own memory is there already.
        before = resident_bytes()
        weights = list(placed(path).parameters())
        assert not any(weight.is_meta for weight in weights)
        share = (peak_bytes() - before) / sum(weight.numel() * weight.itemsize for weight in weights)
        (folder / f"share{layout.rank}").write_text(str(share))


@pytest.mark.slow
def test_no_rank_of_four_holds_over_two_fifths_of_a_360m_model_as_it_loads(tmp_path, saved_model):
    """All that a rank's main memory grows by counts, the pages of the mapped file and the tokenizer included."""
    path = snapshot_download("HuggingFaceTB/SmolLM2-360M-Instruct", allow_patterns=["*.json", "model.safetensors"])
    (tmp_path / "small").symlink_to(saved_model("llama"))
    layouts = [RankLayout(rank, 4, rank, 4, (tmp_path / "rendezvous").as_uri()) for rank in range(4)]
    run_all([forks.Process(target=_load_shard, args=(layout, tmp_path, path)) for layout in layouts])
    shares = [float((tmp_path / f"share{rank}").read_text()) for rank in range(4)]
    print(f"Each rank's peak: {', '.join(f'{share:.1%}' for share in shares)} of the whole")
    assert all(0.2 < share < 0.4 for share in shares)


@pytest.mark.parametrize(
    ("family", "overrides", "reason"),
    [
        ("lfm2", [], "layers such as .*conv that read a sequence from its start"),
        ("smollm3", ["hardware.context_parallel=4"], "2 query heads and 1 key heads cannot be shared evenly among 4"),
        ("smollm3", ["fast_path.packing=false"], "without packing"),
        ("smollm3", ["hardware.replicas=3"], "need a multiple of 6 ranks, and this run has 4"),
    ],
)
def test_a_mesh_that_cannot_work_is_refused_from_the_config_alone(tmp_path, family, overrides, reason):
    family_config(family).save_pretrained(tmp_path)
    with pytest.raises(ConfigError, match=reason):
        check_mesh(check(config_of(f"model.path={tmp_path}", *CONTEXT, *overrides)), 4)


def test_so_is_context_parallelism_over_images_or_with_a_teacher_that_forbids_it(tmp_path, capsys):
    with pytest.raises(ConfigError, match="on tasks with images"):
        check_mesh(check(config_of(*CONTEXT)), 4, has_images=True)
    family_config("lfm2").save_pretrained(tmp_path)
    assert command("plan", "model=tiny", *CONTEXT, "algo=on_policy_distill", f"algo.teacher.path={tmp_path}") != 0
    assert "cannot be used with algo.teacher.path=" in capsys.readouterr().err
