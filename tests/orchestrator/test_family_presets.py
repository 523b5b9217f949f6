"""The preset of each family: its shape needs no network, and it fits one node."""

import json

import pytest
import torch

from components.models.spec import ModelSpec
from components.models.vision.towers import auto_class
from orchestrator.config.compose import compose
from orchestrator.planning.shapes import config_of
from tests.families import FAMILIES
from tests.family_checks import every_family
from tests.runs import command

NODE = "hardware=node engine=vllm"
PRESETS = {  # The preset, its model's billions of weights, and the overrides with which it fits H100s.
    "qwen3_moe": ("qwen3-30b-a3b", 30.5, f"{NODE} engine.tensor_parallel=2"),
    "qwen3_next": ("qwen3-next-80b-a3b", 80, f"{NODE} engine.tensor_parallel=8"),
    "qwen3_5": ("qwen3.5-9b", 9.4, NODE),
    "qwen3_vl": ("qwen3-vl-2b", 2.13, ""),
    "gpt_oss": ("gpt-oss-20b", 20.9, f"{NODE} engine.tensor_parallel=4"),
    "gemma3": ("gemma3-4b", 4.3, ""),
    "gemma4": ("gemma4-e2b", 5.1, ""),
    "gemma4_moe": ("gemma4-26b-a4b", 25.8, f"{NODE} engine.tensor_parallel=2"),
    "glm4_moe": ("glm4.5-air", 106, f"{NODE} engine.tensor_parallel=8 hardware.offload=true"),
    "mistral3": ("mistral-small3.1-24b", 24, NODE),
    "phi3": ("phi4-14b", 14.7, NODE),
    "olmo3": ("olmo3-7b", 7.3, NODE),
    "smollm3": ("smollm3-3b", 3.08, ""),
    "lfm2": ("lfm2-1.2b", 1.17, ""),
}


def test_only_deepseek_v3_has_none():
    """Its 671 billion weights fit no node."""
    assert FAMILIES.keys() - PRESETS.keys() == {"deepseek_v3"}


@pytest.mark.parametrize("name", every_family("lfm2", among=PRESETS))
def test_a_preset_is_of_its_family_has_its_size_and_fits(capsys, name):
    preset, billions, overrides = PRESETS[name]
    config = config_of(ModelSpec(compose([f"model={preset}"]).config["model"]["path"]))
    with torch.device("meta"):
        model = auto_class(config).from_config(config)
    assert config.model_type == FAMILIES[name].model_type
    assert model.num_parameters() / 1e9 == pytest.approx(billions, rel=0.01)
    assert command("plan", "--gpu", "h100", "--json", f"model={preset}", "data=gsm8k", *overrides.split()) == 0
    plan = json.loads(capsys.readouterr().out)
    assert plan["fits"], plan["fits_with"]
