"""Whole runs on a real vLLM."""

import signal
import sys

import psutil
import pytest

from components.engines.vllm.resuming import ResumingEngine
from orchestrator.runs.folder import RunFolder
from tests.engines import alive, family, supervisors
from tests.runs import assert_same_run, command, start, train, wait_for

pytestmark = [pytest.mark.vllm, pytest.mark.usefixtures("project")]
slow = pytest.mark.slow


def largest_gap(run):
    return max(line["policy/gap"] for line in run.metrics()[1:])


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return train(tmp_path_factory.mktemp("undisturbed"), "engine=vllm")


@slow
def test_the_rehearsal_learns(project, capsys):
    assert (
        command("model=tiny", "data=toy", "engine=vllm", "hardware=cpu", "run_dir=run", "tracking.enabled=false") == 0
    )
    assert "in the trainer's process" in capsys.readouterr().out
    assert RunFolder(project / "run").metrics()[-1]["eval/pass_at_1"] > 0.7


def test_a_resumed_run_is_the_uninterrupted_one(tmp_path, undisturbed):
    train(tmp_path / "run", "engine=vllm", "steps=2")
    assert_same_run(train(tmp_path / "run", "engine=vllm"), undisturbed)
    assert largest_gap(undisturbed) < 1e-4


def test_it_starts_after_the_search_tools_library_has_loaded_numba(tmp_path):
    import bm25s  # noqa: F401

    assert "numba" in sys.modules
    assert largest_gap(train(tmp_path / "run", "engine=vllm", "steps=1")) < 1e-4


@pytest.mark.parametrize("engine", ["vllm", pytest.param("vllm_server", marks=slow)])
def test_a_skipped_sync_stops_the_run_and_its_servers(tmp_path, monkeypatch, engine):
    sync, started = ResumingEngine.sync, set()

    def only_the_first(self, policy, version):
        started.update(process for supervisor in supervisors() for process in family(supervisor))
        return version or sync(self, policy, version)

    monkeypatch.setattr(ResumingEngine, "sync", only_the_first)
    run = train(tmp_path / "run", f"engine={engine}", "steps=20", code=1)
    assert "stale weights" in run.status()[1]
    assert bool(started) == (engine == "vllm_server")
    wait_for(lambda: not alive(started), seconds=10)


@pytest.mark.parametrize(
    "settings",
    [
        ("hardware.strategy=ddp", "model.lora.rank=4"),
        pytest.param(("hardware.strategy=fsdp", "engine.tensor_parallel=2"), marks=slow),
    ],
    ids=["an engine each", "one engine over both"],
)
def test_two_ranks_generate_in_process(tmp_path, tied_model, settings):
    # Three prompts, so that the ranks' shares differ.
    run = train(
        tmp_path / "run",
        "engine=vllm",
        f"model.path={tied_model}",
        "batch.prompts=3",
        "sampling.max_tokens=12",
        *settings,
    )
    assert run.status()[0] == "finished"
    assert largest_gap(run) < 1e-4


@slow
def test_two_ranks_lose_no_episode_when_their_only_server_is_killed(tmp_path, undisturbed, request):
    run = RunFolder(tmp_path / "run")
    process = start(run.path, "engine=vllm_server", "hardware.strategy=fsdp")
    request.addfinalizer(process.kill)
    wait_for(lambda: run.metrics_file.exists() and len(run.metrics()) >= 2, seconds=600)
    started = family(*supervisors(process.pid))
    started[1].kill()
    wait_for(
        lambda: any(len(family(each)) > 2 for each in supervisors(process.pid) if each not in started), seconds=600
    )
    started += family(psutil.Process(process.pid))
    process.join(600)
    assert run.status()[0] == "finished"
    assert run.rollouts_file.read_bytes() == undisturbed.rollouts_file.read_bytes()
    assert largest_gap(run) < 1e-4
    wait_for(lambda: not alive(started), seconds=10)


@pytest.mark.parametrize("ending", [pytest.param(signal.SIGTERM, marks=slow), signal.SIGKILL])
def test_a_signal_leaves_no_server_and_no_weight_files(tmp_path, ending, request):
    run, weights = RunFolder(tmp_path / "run"), tmp_path / "weights"
    process = start(run.path, "engine=vllm_server", "steps=10000", f"engine.weights_dir={weights}")
    request.addfinalizer(process.kill)
    wait_for(lambda: run.metrics_file.exists() and len(run.metrics()) >= 2, seconds=600)
    started = family(psutil.Process(process.pid))
    assert len(started) >= 4  # The trainer, the supervisor, the server and its engine.
    started[0].send_signal(ending)
    process.join(60)
    wait_for(lambda: not alive(started), seconds=30)
    assert not list(weights.iterdir())
    assert ending == signal.SIGKILL or run.status()[0] == "stopped"


@pytest.mark.parametrize(
    ("engine", "rollout"), [("vllm", "partial_rollout"), pytest.param("vllm_server", "async", marks=slow)]
)
def test_responses_are_carried_across_syncs(tmp_path, tied_model, engine, rollout):
    long = (f"model.path={tied_model}", "sampling.max_tokens=48")
    run = train(tmp_path / "run", f"engine={engine}", f"rollout={rollout}", *long)
    assert run.status()[0] == "finished"
    stale = [line for line in run.metrics()[1:] if line["staleness/max"] >= 1]
    assert stale and max(line["policy/drift"] for line in stale) > 1e-3  # Older weights did sample those tokens.
    assert largest_gap(run) < 1e-4
