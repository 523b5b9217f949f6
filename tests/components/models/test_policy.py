import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from components.errors import ConfigError
from components.models.loading import load_tokenizer, stop_tokens
from components.models.policy import Policy
from components.models.spec import TINY, Lora, ModelSpec
from tests.episodes import episode
from tests.small_models import END, nudge

EPISODES = [episode([1, 2, 3], [4, 5, 6])]


def load(path, rank=0, dtype=torch.float32, seed=0, **options):
    return Policy.load(ModelSpec(str(path), lora=Lora(rank)), dtype, seed, **options)


def saved(policy, folder):
    policy.save(folder, dict(policy.weights_to_save()))
    return folder


@pytest.mark.parametrize("rank", [0, 4])
def test_trained_weights_are_float32_also_from_a_bfloat16_file(saved_model, tmp_path, rank):
    load(saved_model("llama")).model.bfloat16().save_pretrained(tmp_path)
    policy = load(tmp_path, rank, torch.bfloat16)
    assert {parameter.dtype for parameter in policy.trainable().values()} == {torch.float32}
    assert policy(EPISODES).dtype == torch.float32


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_syncing_an_adapter_never_touches_the_base(saved_model, name):
    policy = load(saved_model(name), rank=4)
    base = {name: weight.clone() for name, weight in policy.model.named_parameters() if not weight.requires_grad}
    for seed in range(5):
        dict(nudge(policy, seed).serving_weights())
    after = dict(policy.model.named_parameters())
    assert base and all(torch.equal(weight, after[name]) for name, weight in base.items())


@pytest.mark.parametrize("rank", [0, 4])
@pytest.mark.parametrize("start_is_adapter", [False, True])
def test_the_reference_is_the_starting_policy_and_stays_so(saved_model, tmp_path, rank, start_is_adapter):
    start = saved_model("llama")
    expected = load(start)(EPISODES)
    if start_is_adapter:
        earlier = nudge(load(start, rank=2))
        start, expected = saved(earlier, tmp_path), earlier(EPISODES)
    policy = load(start, rank)
    reference = policy.frozen()
    assert torch.equal(reference(EPISODES), policy(EPISODES))
    nudge(policy)
    torch.testing.assert_close(reference(EPISODES), expected)
    assert not torch.allclose(policy(EPISODES), expected, atol=1e-2)


@pytest.mark.parametrize("rank", [0, 4])
@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_what_was_saved_loads_bit_for_bit(saved_model, tmp_path, name, rank):
    policy = nudge(load(saved_model(name), rank))
    assert torch.equal(load(saved_model(name), rank, saved=saved(policy, tmp_path))(EPISODES), policy(EPISODES))


def test_an_adapter_on_the_tiny_model_finds_its_own_base_under_another_seed(tmp_path):
    policy = nudge(load(TINY, rank=4, seed=3))
    torch.testing.assert_close(load(saved(policy, tmp_path), seed=4)(EPISODES), policy(EPISODES))


def test_every_declared_end_token_stops(saved_model, tmp_path):
    folder = shutil.copytree(saved_model("llama"), tmp_path / "model")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [7, 9]}))
    assert stop_tokens(load(folder).model, load_tokenizer(ModelSpec(str(folder)))) == {7, 9, END}


def test_a_model_that_lacks_weights_is_refused(saved_model, tmp_path):
    folder = shutil.copytree(saved_model("qwen3"), tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    del weights["lm_head.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(ConfigError, match=r"lacks 1 of its model's weights, such as lm_head\.weight"):
        load(folder)


def test_a_models_own_code_runs_only_when_trusted(tmp_path):
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(ConfigError, match=r"model\.trust_remote_code=true"):
        load(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("targets", [["no_such_layer"], ["lm_head"], ["embed_tokens"], ["q_proj", "vproj"], "*proj"])
def test_adapter_targets_that_cannot_work_are_refused(saved_model, targets):
    with pytest.raises(ConfigError, match=r"model\.lora\.targets"):
        Policy.load(ModelSpec(str(saved_model("qwen3")), lora=Lora(4, targets=targets)), torch.float32, 0)


def test_a_stored_head_of_its_own_is_served_whatever_the_config_says(saved_model, tmp_path):
    folder = shutil.copytree(saved_model("qwen3"), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": True}))
    serving = load(folder).serving_model()
    assert serving.lm_head.weight is not serving.model.embed_tokens.weight


@pytest.mark.parametrize("content", ["{", "[]", "{}", '{"base_model_name_or_path": null}'])
def test_an_adapter_that_names_no_base_is_refused(tmp_path, content):
    (tmp_path / "adapter_config.json").write_text(content)
    for loader in (lambda: load(tmp_path), lambda: load_tokenizer(ModelSpec(str(tmp_path)))):
        with pytest.raises(ConfigError, match=r"adapter_config\.json.*base_model_name_or_path"):
            loader()
