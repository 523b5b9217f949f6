"""The parts of the vLLM engines that need no vLLM."""

import subprocess
import sys

import pytest
import torch

from components.engines.base import Completion, Decoding, Request
from components.engines.spec import Auto, Native
from components.engines.vllm import spec
from components.engines.vllm.adapters import serves_adapter
from components.engines.vllm.launching import share_out_gpus
from components.engines.vllm.resuming import PendingRequest
from components.engines.vllm.spec import Vllm, VllmServer
from components.errors import ConfigError, RunError
from components.types import StopReason
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from tests.engines import load_policy


def installed(monkeypatch, version):
    monkeypatch.setattr(spec, "installed_version", lambda: version)


def test_the_specs_import_neither_torch_nor_vllm():
    code = "import sys, components.engines.spec; sys.exit(bool({'torch', 'vllm'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("version", "gpu", "expected"),
    [("0.35.1", True, Vllm(7)), ("0.35.1", False, Native(7)), (None, True, Native(7)), ("0.9.2", True, Native(7))],
)
def test_auto_is_vllm_with_a_gpu_and_an_accepted_vllm(monkeypatch, version, gpu, expected):
    installed(monkeypatch, version)
    assert Auto(7).chosen(gpu=gpu) == expected


@pytest.mark.parametrize("engine", ["vllm", "vllm_server"])
@pytest.mark.parametrize("version", [None, "0.36.0"])
def test_a_missing_vllm_gives_its_install_command_unless_the_job_has_another_python(monkeypatch, engine, version):
    installed(monkeypatch, version)
    with pytest.raises(ConfigError, match="pip install 'vllm>="):
        check(compose([f"engine={engine}"]).config)
    check(compose([f"engine={engine}", "hardware=slurm", "hardware.image=baton.sif"]).config)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"dtype": "float16"}}, "Set hardware.precision"),
        ({"options": {"enforce-eager": True}}, "as in Python"),
        ({"urls": ["node7:8000"]}, "http://HOST:PORT"),
        ({"urls": ["http://me:secret@localhost"]}, "password"),
        ({"urls": ["http://localhost:8000"], "servers": 2}, "starts no server"),
    ],
)
def test_settings_without_a_meaning_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        VllmServer(**settings)


def test_servers_get_the_gpus_that_no_rank_has():
    visible, taken = list("1234567"), {"1", "2"}
    assert share_out_gpus(VllmServer(tensor_parallel=2), visible, taken) == [["3", "4"], ["5", "6"]]
    assert share_out_gpus(VllmServer(servers=1), visible, taken) == [["3"]]
    with pytest.raises(ConfigError, match=r"leave 0 of 2\. Lower hardware\.devices"):
        share_out_gpus(VllmServer(), visible[:2], taken)


def test_one_slurm_job_can_ask_for_the_servers_gpus(monkeypatch):
    installed(monkeypatch, "0.35.0")
    typed = ["engine=vllm_server", "hardware=slurm", "hardware.devices=6", "hardware.sbatch.gpus-per-node=8"]
    options = check(compose(typed).config).hardware.run_options()
    assert (options["ntasks-per-node"], str(options["gpus-per-node"])) == (6, "8")


def test_lora_is_merged_where_vllm_has_no_kernel_for_it(tied_model):
    gpu, exact, rounded = torch.device("cuda"), load_policy(tied_model, 4), load_policy(tied_model, 4, torch.bfloat16)
    assert serves_adapter(Vllm(), rounded, gpu)
    assert not serves_adapter(Vllm(), exact, gpu)
    assert not serves_adapter(Vllm(merge_lora=True), rounded, gpu)


def test_the_rest_of_a_response_has_a_seed_of_its_own():
    row = PendingRequest(Request((1, 2), 5, Decoding(4)), Completion(0, [], [], [], StopReason.ABORTED))
    seeds = [row.rest().seed]
    for token in (7, 8):
        row.extend([token], [-1.0], 0, "abort")
        seeds.append(row.rest().seed)
    assert (seeds[0], len(set(seeds))) == (5, 3)
    assert (row.rest().prompt, row.rest().decoding.max_tokens) == ((1, 2, 7, 8), 2)
    with pytest.raises(RunError, match="diverged"):
        row.extend([9], [float("nan")], 0, None)
