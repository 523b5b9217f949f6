"""Small random models of real architectures, with dropout and a short sliding window where they have them."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from components.models.sharding import local, local_rows
from components.models.tiny import tiny_tokenizer

END = 256
_COMMON = {"vocab_size": 257, "bos_token_id": None, "eos_token_id": END, "pad_token_id": END, "initializer_range": 0.15}
_BLOCKS = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
_GROUPED = _BLOCKS | {"num_key_value_heads": 2, "head_dim": 8, "attention_dropout": 0.3}
_MIXED = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}

FAST = {
    "llama": _GROUPED | {"tie_word_embeddings": True},
    "qwen2": _GROUPED | _MIXED | {"use_sliding_window": True},
    "qwen3": _GROUPED,
    "mistral": _GROUPED | {"sliding_window": 6},
    "gemma3_text": _GROUPED | _MIXED | {"query_pre_attn_scalar": 5},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "resid_pdrop": 0.3, "scale_attn_by_inverse_layer_idx": True},
}
UNUSUAL = {
    "opt": {"hidden_size": 32, "ffn_dim": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "dropout": 0.3},
    "granite": _GROUPED | {"logits_scaling": 4.0},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
    "gemma2": _GROUPED | _MIXED | {"attn_logit_softcapping": 1.0, "final_logit_softcapping": 2.0},
    "phi": _BLOCKS,
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},
}
"""Learned positions, a logit scale, no attention, soft caps, a head with a bias, and an attention of its own."""


def small_config(name):
    return AutoConfig.for_model(name, **_COMMON, **(FAST | UNUSUAL)[name])


def save_small_model(name, folder, seed=0):
    torch.manual_seed(seed)
    AutoModelForCausalLM.from_config(small_config(name)).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder


@torch.no_grad()
def nudge(policy, seed=0):
    """Move every trainable weight, as training would. A fresh adapter is zero, and hides half of its gradient."""
    generator = torch.Generator().manual_seed(seed)
    for parameter in policy.trainable().values():
        local(parameter).add_(0.05 * torch.randn(parameter.shape, generator=generator)[local_rows(parameter)])
    return policy


def assert_same_gradients(found, expected):
    """Equal to a ten-thousandth of the largest entry, which must not be zero."""
    assert found.keys() == expected.keys()
    scale = max(gradient.abs().max().item() for gradient in expected.values())
    assert scale > 0
    for name in expected:
        torch.testing.assert_close(found[name], expected[name], rtol=0, atol=1e-4 * scale, msg=name)
