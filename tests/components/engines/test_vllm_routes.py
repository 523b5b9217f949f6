"""Routing replay with the experts that a real vLLM reports."""

import os
import pickle
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch

from components.engines.base import EngineContext
from components.engines.vllm.spec import Vllm, VllmServer
from components.types.needs import Need
from components.utils.processes import child_environment
from tests.components.models.test_routing import experts_in_the_update
from tests.episodes import episode
from tests.family_checks import WITH_EXPERTS
from tests.interpreted_triton import sample_routes
from tests.interpreted_triton.sample_routes import ASKED, policy_at
from tests.vllm_families import UNDER_VLLM

pytestmark = pytest.mark.vllm
slow = pytest.mark.slow

REPORTING = [name for name, expected in UNDER_VLLM.items() if expected.reports_routes]


def sampled(folder, engine, precision, scratch):
    """The completions and what was logged, from a process whose vLLM uses the model runner that reports experts."""
    script, file = Path(sample_routes.__file__), scratch / "completions"
    variables = child_environment({"PYTHONPATH": os.pathsep.join([str(script.parent), f"{sys.prefix}/triton-site"])})
    command = [sys.executable, script, folder, engine, precision, file]
    ended = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert not ended.returncode, ended.stderr[-4000:]
    return pickle.loads(file.read_bytes()), ended.stderr


def as_episode(request, done):
    made = episode(request.prompt, done.tokens, logprobs=done.logprobs)
    made.add_routes(done.routes)
    return made


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        *(pytest.param(name, "vllm", marks=() if name == "glm4_moe" else slow) for name in REPORTING),
        pytest.param("glm4_moe", "vllm_server", marks=slow),
    ],
)
def test_each_token_has_the_experts_of_the_weights_that_read_it_and_the_update_uses_them(
    saved_family, tmp_path, name, engine
):
    completions, _ = sampled(saved_family(name), engine, "float32", tmp_path)
    policies = [policy_at(version, saved_family(name), "float32") for version in (0, 1)]
    assert any(set(done.versions) == {0, 1} for done in completions)
    for request, done in zip(ASKED, completions, strict=True):
        routes, without_routes = done.routes.array, episode(request.prompt, done.tokens)
        # A token's experts are chosen as the next one is sampled, and the prompt's with the first.
        versions = np.array([done.versions[0]] * (len(request.prompt) - 1) + done.versions)
        old, new = (experts_in_the_update(policy, without_routes) for policy in policies)
        assert np.array_equal(routes, np.where(versions[:, None, None], new, old))
        assert np.array_equal(routes, experts_in_the_update(policies[1], as_episode(request, done)))
        assert len(routes) < 100 or not np.array_equal(old, new)


@slow
def test_in_bfloat16_the_update_uses_vllms_experts_only_with_replay(saved_family, tmp_path):
    completions, _ = sampled(saved_family("qwen3_moe"), "vllm", "bfloat16", tmp_path)
    policy, shares = policy_at(0, saved_family("qwen3_moe"), "bfloat16"), {}
    for policy.replays_routing in (True, False):
        differs = []
        for request, done in zip(ASKED, completions, strict=True):
            before_sync = len(request.prompt) - 1 + done.versions.count(0) if done.versions[0] == 0 else 0
            used = experts_in_the_update(policy, as_episode(request, done))
            differs.append((used != done.routes.array).any(axis=(1, 2))[:before_sync])
        shares[policy.replays_routing] = np.concatenate(differs).mean()
    print(f"without replay, {shares[False]:.1%} of {sum(map(len, differs))} tokens have another expert in some layer")
    assert shares[True] == 0 < shares[False]


@slow
@pytest.mark.parametrize("name", sorted(WITH_EXPERTS - set(REPORTING)))
def test_the_other_families_go_on_without_routes(saved_family, tmp_path, name):
    completions, log = sampled(saved_family(name), "vllm", UNDER_VLLM[name].precision, tmp_path)
    assert all(done.tokens and done.routes is None for done in completions)
    assert "goes on without routing replay" in log


@pytest.mark.parametrize("spec", [Vllm(), pytest.param(VllmServer(), marks=slow)], ids=["in process", "server"])
def test_without_triton_vllm_reports_none_and_the_user_is_told(saved_family, caplog, spec):
    policy = policy_at(0, saved_family("gpt_oss"), "float32")
    with closing(spec.start(policy, torch.device("cpu"), (), EngineContext(longest=256))) as engine:
        engine.sync(policy, version=0)
        (done,) = engine.generate(ASKED[:1])
    assert done.routes is None and "goes on without routing replay" in caplog.text
    found = policy.outputs([episode(ASKED[0].prompt, done.tokens)], [Need.LOGPROBS])[Need.LOGPROBS]
    assert found.tolist() == pytest.approx(done.logprobs, abs=1e-4)
