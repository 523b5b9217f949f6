"""Adapters that other tools made, as `model.path`. The oracle is PEFT's own model."""

import shutil

import huggingface_hub.constants
import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from components.errors import ConfigError
from components.models.loading import load_config, load_model, load_tokenizer, require_embeddings
from components.models.spec import ModelSpec
from components.models.tiny import tiny_tokenizer
from tests.small_models import save_small_model

TOKENS = torch.tensor([[5, 6, 7, 200]])

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def save_adapter(base, folder, added=0, **settings):
    """Returns the adapted model."""
    model, tokenizer = AutoModelForCausalLM.from_pretrained(base), tiny_tokenizer()
    if added:
        tokenizer.add_tokens([f"<new{number}>" for number in range(added)])
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        tokenizer.save_pretrained(folder)
    adapted = get_peft_model(model, LoraConfig(r=2, **settings)).eval()
    with torch.no_grad():
        for weight in (each for each in adapted.parameters() if each.requires_grad):
            weight.add_(0.2 * torch.randn_like(weight))
    adapted.save_pretrained(folder)
    return adapted


@pytest.fixture(scope="module")
def tied(tmp_path_factory):
    return save_small_model("llama", tmp_path_factory.mktemp("tied"))


@pytest.mark.parametrize("added", [0, 3])
@pytest.mark.parametrize(
    ("settings", "stays_tied"),
    [
        ({"target_modules": ["q_proj"]}, True),
        ({"target_modules": ["lm_head"]}, False),
        ({"target_modules": ["embed_tokens"]}, False),
        ({"target_modules": ["embed_tokens", "lm_head"]}, False),
        ({"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]}, False),
        ({"target_modules": ["q_proj"], "modules_to_save": ["embed_tokens", "lm_head"]}, False),
        ({"target_modules": ["q_proj"], "modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}, True),
        ({"target_modules": ["q_proj"], "trainable_token_indices": [5, 200]}, True),
    ],
)
def test_an_adapter_on_tied_weights_gives_its_own_logits_also_once_saved(tied, tmp_path, settings, stays_tied, added):
    expected = save_adapter(tied, tmp_path / "adapter", added, **settings)(TOKENS).logits
    model = load_model(ModelSpec(str(tmp_path / "adapter")), torch.float32, 0).eval()
    torch.testing.assert_close(model(TOKENS).logits, expected, atol=1e-4, rtol=0)
    assert model.config.tie_word_embeddings == stays_tied
    model.save_pretrained(tmp_path / "saved")
    again = AutoModelForCausalLM.from_pretrained(tmp_path / "saved")
    torch.testing.assert_close(again(TOKENS).logits, expected, atol=1e-4, rtol=0)


def test_an_adapter_loads_by_its_hub_id(tied, tmp_path, monkeypatch):
    expected = save_adapter(tied, tmp_path / "adapter", target_modules=["q_proj"])(TOKENS).logits
    repository, commit = tmp_path / "hub/models--someone--adapter", "a" * 40
    shutil.copytree(tmp_path / "adapter", repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    spec = ModelSpec("someone/adapter")
    torch.testing.assert_close(load_model(spec, torch.float32, 0).eval()(TOKENS).logits, expected, atol=1e-4, rtol=0)
    assert len(load_tokenizer(spec)) == load_config(spec).vocab_size == 257


def test_a_tokenizer_larger_than_the_embedding_is_refused_with_both_sizes(tied):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(tied), tiny_tokenizer()
    tokenizer.add_special_tokens({"pad_token": "<pad>"})
    require_embeddings(model, tokenizer, "mine")
    tokenizer.add_tokens(["<new>"])
    with pytest.raises(ConfigError, match=r"mine has 259 tokens, but the model has embeddings for 257.*'<new>'"):
        require_embeddings(model, tokenizer, "mine")
