"""What `plan` counts for a model against what the loaded model and its optimiser hold."""

from collections import Counter

import pytest
import torch

from components.models.hidden_matrices import hidden_weights
from components.models.loading import load_config
from components.models.policy import Policy
from components.models.quantization.nf4 import BYTES_PER_WEIGHT
from components.models.quantization.packed import packed_matrices
from components.models.shape import Shape
from components.models.spec import Lora, ModelSpec
from tests.families import save_family


@pytest.mark.parametrize(
    "lora", [Lora(4), Lora(4, targets=["q_proj", "gate_proj", "up_proj"], modules_to_save=["lm_head"])]
)
def test_it_counts_experts_adapters_and_packed_matrices_as_they_are_loaded(lora, tmp_path):
    spec = ModelSpec(str(save_family("qwen3_moe", tmp_path)), lora=lora, quantize="nf4")
    policy, shape = Policy.load(spec, torch.float32, seed=0), Shape.of(load_config(spec))
    trained = {name: weight.numel() for name, weight in policy.trainable().items()}
    planned, matrices = shape.trained(spec), packed_matrices(policy.model).values()
    assert planned.weights == sum(trained.values())
    assert BYTES_PER_WEIGHT * shape.packed_weights(spec) == sum(
        each.codes.nbytes + each.scales.nbytes for each in matrices
    )
    hidden = hidden_weights(policy.model)
    assert planned.hidden == Counter(tuple(each.shape) for name, each in policy.trainable().items() if name in hidden)
