"""What vLLM is sent, and what is read from its answers. None of this needs vLLM."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from components.engines.base import EngineContext
from components.engines.vllm.arguments import engine_arguments
from components.engines.vllm.routing import RouteReader
from components.engines.vllm.served_model import ServedModel
from components.engines.vllm.spec import Vllm
from components.engines.vllm.transfer import buckets
from components.errors import ConfigError, RunError
from tests.engines import load_policy
from tests.families import FAMILIES
from tests.family_checks import every_family
from tests.vllm_families import UNDER_VLLM


def test_every_family_has_an_expectation():
    assert list(UNDER_VLLM) == list(FAMILIES)


@pytest.mark.parametrize("name", every_family("deepseek_v3"))
def test_the_weights_are_those_of_a_checkpoint_in_the_engines_precision(saved_family, name):
    policy = load_policy(saved_family(name), dtype=torch.bfloat16)
    sent = dict(ServedModel(policy, whole=True, has_adapter=False).as_checkpoint(policy.serving_weights()))
    stored = load_file(saved_family(name) / "model.safetensors")
    assert all(key.endswith("lm_head.weight") for key in sent.keys() - stored.keys())
    for key, weight in stored.items():
        assert torch.equal(sent[key], weight.to(sent[key].dtype)), key
        if weight.ndim > 1 and ".mlp.gate." not in key:  # Buffers and some routers stay in float32.
            assert sent[key].dtype == torch.bfloat16, key
        assert "e_score_correction_bias" not in key or sent[key].dtype == torch.float32


def test_a_bucket_holds_no_more_than_its_limit_or_one_weight():
    weights = [
        (name, torch.zeros(size, dtype=torch.bfloat16)) for name, size in zip("abcde", (2, 3, 1, 9, 1), strict=True)
    ]
    assert ["".join(bucket) for bucket in buckets(weights, most_bytes=10)] == ["ab", "c", "d", "e"]


@pytest.mark.parametrize(
    ("name", "longest", "advice"), [("qwen3_next", 256, "hardware.precision=bfloat16"), ("phi3", 4097, "within 4096")]
)
def test_what_vllm_would_compute_otherwise_is_refused_before_it_starts(saved_family, tmp_path, name, longest, advice):
    policy = load_policy(saved_family(name))
    model = ServedModel(policy, whole=False, has_adapter=False)
    with pytest.raises(ConfigError, match=advice):
        engine_arguments(Vllm(), policy, model, torch.device("cpu"), EngineContext(longest), tmp_path)


def test_routes_leave_out_dense_layers_and_a_layer_that_was_not_recorded_is_refused():
    chunks = [np.array([[[0, 0], [5, 2]]]), np.array([[[0, 0], [1, 3]]])]
    assert RouteReader((1,), experts=8).from_chunks(chunks).array.tolist() == [[[2, 5]], [[1, 3]]]
    with pytest.raises(RunError, match="routing_replay=false"):
        RouteReader((0, 1), experts=8).from_chunks(chunks)
