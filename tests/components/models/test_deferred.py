"""A model that is read in parts is the model that is loaded whole."""

import dataclasses
import json

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from components.errors import ConfigError
from components.models import deferred, origin, stored_weights, weight_files
from components.models.loading import load_model
from components.models.policy import Policy
from components.models.spec import Lora, ModelSpec
from components.regularisers.reference import Soup
from tests.families import FAMILIES, save_family
from tests.quantized_checkpoints import CHECKPOINTS
from tests.small_models import nudge

CPU = torch.device("cpu")
QUICK = ("qwen3_moe", "deepseek_v3")
EACH_FAMILY = [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in FAMILIES]


def unread(folder, dtype=torch.float32):
    model = load_model(ModelSpec(str(folder)), dtype, 0, deferred.ONLY_SHARD)
    assert sum(weight.numel() for weight in model.parameters() if weight.is_meta) > 0
    return model


def assert_same_model(found, expected):
    deferred.read_weights(found, CPU)
    for tensors in (torch.nn.Module.named_parameters, torch.nn.Module.named_buffers):
        torch.testing.assert_close(dict(tensors(found)), dict(tensors(expected)), rtol=0, atol=0)
    assert found.config.to_dict() == expected.config.to_dict()


def assert_read_alike(found, expected):
    """Some rows of each weight that has not been read, and then all."""
    readers = deferred.readers(found)
    assert readers
    for key, weight in found.named_parameters():
        if weight in readers:
            assert torch.equal(readers[weight](slice(1, 4)), expected.get_parameter(key)[1:4]), key
    assert_same_model(found, expected)


def stored(folder):
    return {name: each for file in folder.glob("*.safetensors") for name, each in load_file(file).items()}


@pytest.mark.parametrize("name", EACH_FAMILY)
def test_a_family_is_read_row_by_row_and_written_file_by_file_as_transformers_does_it(tmp_path, monkeypatch, name):
    folder = save_family(name, tmp_path / "published")
    whole, model = load_model(ModelSpec(str(folder)), torch.bfloat16, 0), unread(folder, torch.bfloat16)
    assert all(weight.is_meta for weight in model.parameters())
    assert_read_alike(model, whole)

    monkeypatch.setattr(weight_files, "LARGEST_FILE", 1)
    weight_files.write_model(unread(folder), tmp_path / "again")
    load_model(ModelSpec(str(folder)), torch.float32, 0).save_pretrained(tmp_path / "expected")
    torch.testing.assert_close(stored(tmp_path / "again"), stored(tmp_path / "expected"), rtol=0, atol=0)
    places = json.loads((tmp_path / "again" / "model.safetensors.index.json").read_text())["weight_map"]
    assert places == {key: file.name for file in tmp_path.glob("again/*.safetensors") for key in load_file(file)}
    for file in ("config.json", "generation_config.json"):
        assert (tmp_path / "again" / file).read_text() == (tmp_path / "expected" / file).read_text()


def test_a_rank_reads_only_its_own_experts(tmp_path, monkeypatch):
    model, keys = unread(save_family("qwen3_moe", tmp_path)), []
    with safe_open(tmp_path / "model.safetensors", "pt") as file:
        assert "model.layers.0.mlp.experts.7.up_proj.weight" in file.keys()  # noqa: SIM118
    read = stored_weights._Stored.read
    monkeypatch.setattr(stored_weights._Stored, "read", lambda each: keys.append(each.key) or read(each))
    deferred.readers(model)[model.get_parameter("model.layers.0.mlp.experts.gate_up_proj")](slice(2, 4))
    assert sorted(key.split(".")[5] for key in keys) == ["2", "2", "3", "3"]


@pytest.mark.parametrize("count", [1, 3, 50])
def test_the_fingerprint_of_shards_is_that_of_the_whole(tmp_path, count):
    folder, parts = save_family("qwen3_moe", tmp_path), []
    model = unread(folder)
    for index in range(count):
        found = origin.fingerprint(model, deferred.Shard(index, count, lambda own: parts.append(own) or parts))
    assert found == origin.fingerprint(load_model(ModelSpec(str(folder)), torch.bfloat16, 0))


@pytest.mark.parametrize("head", ["absent", "equal", "different", "alone"])
def test_a_head_is_tied_where_transformers_ties_it(tmp_path, head):
    folder = save_family("smollm3", tmp_path)
    weights = load_file(folder / "model.safetensors")
    assert "lm_head.weight" not in weights
    if head != "absent":
        weights["lm_head.weight"] = weights["model.embed_tokens.weight"] + (head == "different")
    if head == "alone":
        del weights["model.embed_tokens.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    assert_same_model(model := unread(folder), load_model(ModelSpec(str(folder)), torch.float32, 0))
    assert (model.lm_head.weight is model.model.embed_tokens.weight) == (head != "different")


def test_files_that_lack_a_weight_are_refused(tmp_path):
    weights = load_file(save_family("smollm3", tmp_path) / "model.safetensors")
    del weights["model.norm.weight"]
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(ConfigError, match="lacks 1 of its model's weights"):
        unread(tmp_path)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("smollm3", {"target_modules": "all-linear", "use_dora": True, "modules_to_save": ["norm"]}),
        ("smollm3", {"target_modules": ["q_proj", "embed_tokens"]}),
        ("smollm3", {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]}),
        ("qwen3_moe", {"target_modules": ["q_proj"], "target_parameters": ["gate_up_proj", "down_proj"]}),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning:peft")
def test_an_adapter_is_merged_as_its_base_is_read(tmp_path, name, settings):
    base = load_model(ModelSpec(str(save_family(name, tmp_path / "base"))), torch.float32, 0)
    adapted = get_peft_model(base, LoraConfig(r=2, **settings))
    for weight in adapted.parameters():
        weight.data += 0.1 * torch.randn_like(weight) * weight.requires_grad
    adapted.save_pretrained(tmp_path / "adapter")
    model = unread(tmp_path / "adapter")
    assert model.model.layers[0].self_attn.q_proj.weight.is_meta
    assert_same_model(model, load_model(ModelSpec(str(tmp_path / "adapter")), torch.float32, 0))


@pytest.mark.parametrize("lora", [Lora(4), Lora(4, dora=True, modules_to_save=["norm", "embed_tokens", "lm_head"])])
def test_an_adapter_starts_and_resumes_alike_on_an_unread_base(tmp_path, lora):
    spec = ModelSpec(str(save_family("smollm3", tmp_path / "base")), lora=lora)
    policy = Policy.load(spec, torch.bfloat16, 0)
    for saved in (None, tmp_path / "saved"):
        found = Policy.load(spec, torch.bfloat16, 0, saved=saved, shard=deferred.ONLY_SHARD)
        torch.testing.assert_close(dict(found.base_weights()), dict(policy.base_weights()), rtol=0, atol=0)
        assert_same_model(found.model, policy.model)
        assert found.trainable().keys() == policy.trainable().keys() and found.origin == policy.origin
        policy.save(tmp_path / "saved", dict(nudge(policy).weights_to_save()))


def test_a_base_is_packed_and_rounded_row_by_row_as_it_is_whole(tmp_path):
    """Its rows of 96 values end in the middle of a block of 64."""
    spec = ModelSpec(str(save_family("smollm3", tmp_path / "base")), lora=Lora(4, dora=True), quantize="nf4")
    whole = Policy.load(spec, torch.bfloat16, 0)
    assert_read_alike(Policy.load(spec, torch.bfloat16, 0, shard=deferred.ONLY_SHARD).model, whole.model)
    whole.save(tmp_path / "adapter", dict(nudge(whole).weights_to_save()))
    assert_read_alike(unread(tmp_path / "adapter"), load_model(ModelSpec(str(tmp_path / "adapter")), torch.float32, 0))
    rounded = dataclasses.replace(spec, lora=Lora())
    assert_read_alike(
        *(Policy.load(rounded, torch.float32, 0, shard=each).model for each in (deferred.ONLY_SHARD, None))
    )


@pytest.mark.parametrize("name", ["mxfp4", pytest.param("fp8", marks=pytest.mark.slow)])
def test_a_quantised_checkpoint_is_dequantised_as_it_is_read(tmp_path, name):
    CHECKPOINTS[name](tmp_path)
    assert_read_alike(unread(tmp_path), load_model(ModelSpec(str(tmp_path)), torch.float32, 0))


def test_a_soup_of_unread_models(tmp_path):
    folders = [str(save_family("smollm3", tmp_path / str(seed), seed)) for seed in range(2)]

    def load(path, shard=deferred.ONLY_SHARD):
        return Policy.load(ModelSpec(path), torch.float32, 0, shard=shard)

    soup = Soup(folders[1], share=0.25).create(load(folders[0]), load).place(CPU)
    first, second = (load(folder, None).model.state_dict() for folder in folders)
    torch.testing.assert_close(
        soup.model.state_dict(), {name: 0.75 * first[name] + 0.25 * second[name] for name in first}
    )
