"""A small random model of each supported family, with the layers and settings that its published models have."""

import copy
from dataclasses import dataclass

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from components.models.tiny import tiny_tokenizer

END = 256
IMAGE, IMAGE_START, IMAGE_END, VIDEO = range(257, 261)
"""Beyond the byte tokenizer's own tokens."""


@dataclass(frozen=True)
class Family:
    title: str
    model_type: str
    settings: dict

    @property
    def has_vision(self):
        return "vision_config" in self.settings


def _rope(**settings):
    return {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, **settings}}


_TEXT = {
    **{"vocab_size": 320, "bos_token_id": None, "eos_token_id": END, "pad_token_id": END, "initializer_range": 0.1},
    **{"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "max_position_embeddings": 8192},
    **{"num_attention_heads": 2, "num_key_value_heads": 1},
}
_WIDE_HEADS = _TEXT | {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}
_MIXED = {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]}
_EXPERTS = {"moe_intermediate_size": 32, "num_experts_per_tok": 3}
_DELTA_NET = {
    **{"layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 2, "linear_num_value_heads": 4},
    **{"linear_key_head_dim": 64, "linear_value_head_dim": 64},
}
_SIGMOID_ROUTER = {"n_routed_experts": 8, "n_shared_experts": 1, "first_k_dense_replace": 1, "num_hidden_layers": 3}
_LATENT = {"kv_lora_rank": 512, "q_lora_rank": 48, "qk_rope_head_dim": 64, "qk_nope_head_dim": 32, "v_head_dim": 32}
"""vLLM's CPU kernel takes only the published widths of the latent and of the rotary part."""
_READ_BY_VLLM = {"topk_method": "noaux_tc", "scoring_func": "sigmoid"}
_CONVOLUTION = {"conv_dim": 64, "block_dim": 64}
_YARN = {"rope_type": "yarn", "factor": 2.0, "original_max_position_embeddings": 4096}
_LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 12, "long_factor": [3.0] * 12}
_TOWER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "num_attention_heads": 1}
_QWEN_TOWER = {
    **{"hidden_size": 32, "intermediate_size": 48, "depth": 2, "num_heads": 1, "out_hidden_size": 64},
    **{"patch_size": 4, "num_position_embeddings": 64},
}
_QWEN_TOKENS = {
    **{"image_token_id": IMAGE, "video_token_id": VIDEO},
    **{"vision_start_token_id": IMAGE_START, "vision_end_token_id": IMAGE_END},
}
_GEMMA4 = {
    **{"num_hidden_layers": 4, "sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"] * 2},
    **{"global_head_dim": 64, "final_logit_softcapping": 3.0, "vocab_size_per_layer_input": 320},
}
_GEMMA4_WHOLE = {
    "vision_config": _TOWER
    | {"num_key_value_heads": 1, "head_dim": 32, "patch_size": 4, "position_embedding_size": 256},
    **{"image_token_id": IMAGE, "video_token_id": VIDEO, "boi_token_id": IMAGE_START, "eoi_token_id": IMAGE_END},
}

FAMILIES = {
    "qwen3_moe": Family("Qwen3-MoE", "qwen3_moe", _WIDE_HEADS | _EXPERTS | {"num_experts": 8, "norm_topk_prob": True}),
    "qwen3_next": Family(
        "Qwen3-Next",
        "qwen3_next",
        _WIDE_HEADS | _EXPERTS | _DELTA_NET | {"num_experts": 8, "shared_expert_intermediate_size": 32},
    ),
    "qwen3_5": Family(
        "Qwen3.5",
        "qwen3_5",
        {
            "text_config": _WIDE_HEADS
            | _DELTA_NET
            | _rope(partial_rotary_factor=0.25, mrope_section=[2, 1, 1], mrope_interleaved=True),
            "vision_config": _QWEN_TOWER,
            **_QWEN_TOKENS,
        },
    ),
    "qwen3_vl": Family(
        "Qwen3-VL",
        "qwen3_vl",
        {
            "text_config": _WIDE_HEADS | _rope(mrope_section=[6, 5, 5], mrope_interleaved=True),
            "vision_config": _QWEN_TOWER | {"deepstack_visual_indexes": [0]},
            **_QWEN_TOKENS,
        },
    ),
    "gpt_oss": Family(
        "gpt-oss",
        "gpt_oss",
        _WIDE_HEADS
        | _MIXED
        | _rope(**_YARN, beta_fast=32.0, beta_slow=1.0, truncate=False)
        | {"intermediate_size": 32, "num_local_experts": 8},
    ),
    "gemma3": Family(
        "Gemma 3",
        "gemma3",
        {
            "text_config": _WIDE_HEADS | _MIXED | {"query_pre_attn_scalar": 24},
            "vision_config": _TOWER | {"image_size": 32, "patch_size": 4, "vision_use_head": False},
            **{"mm_tokens_per_image": 16, "image_token_index": IMAGE},
            **{"boi_token_index": IMAGE_START, "eoi_token_index": IMAGE_END},
        },
    ),
    "gemma4": Family(
        "Gemma 4 (E2B, E4B)",
        "gemma4",
        _GEMMA4_WHOLE
        | {"text_config": _WIDE_HEADS | _GEMMA4 | {"hidden_size_per_layer_input": 16, "num_kv_shared_layers": 2}},
    ),
    "gemma4_moe": Family(
        "Gemma 4 (26B-A4B)",
        "gemma4",
        _GEMMA4_WHOLE
        | {
            "text_config": _WIDE_HEADS
            | _GEMMA4
            | {"hidden_size_per_layer_input": 0, "attention_k_eq_v": True, "num_global_key_value_heads": 1}
            | {"enable_moe_block": True, "num_experts": 8, "top_k_experts": 3, "moe_intermediate_size": 32}
            | {"use_bidirectional_attention": "vision"}
        },
    ),
    "deepseek_v3": Family(
        "DeepSeek-V3",
        "deepseek_v3",
        _TEXT
        | _EXPERTS
        | _SIGMOID_ROUTER
        | _LATENT
        | _READ_BY_VLLM
        | {"num_key_value_heads": 2, "n_group": 4, "topk_group": 2},
    ),
    "glm4_moe": Family("GLM-4.5", "glm4_moe", _WIDE_HEADS | _EXPERTS | _SIGMOID_ROUTER | {"attention_bias": True}),
    "mistral3": Family(
        "Mistral Small 3",
        "mistral3",
        {
            "text_config": _WIDE_HEADS | {"model_type": "mistral", "sliding_window": None},
            "vision_config": _TOWER | {"model_type": "pixtral", "head_dim": 32, "image_size": 64, "patch_size": 4},
            **{"image_token_index": IMAGE, "tie_word_embeddings": False},
        },
    ),
    "phi3": Family(
        "Phi-3, Phi-4",
        "phi3",
        _TEXT | _rope(**_LONG_ROPE, partial_rotary_factor=0.75) | {"original_max_position_embeddings": 4096},
    ),
    "olmo3": Family("OLMo 3", "olmo3", _TEXT | _MIXED),
    "smollm3": Family("SmolLM3", "smollm3", _TEXT | {"no_rope_layers": [1, 0]}),
    "lfm2": Family(
        "LFM2",
        "lfm2",
        _TEXT | {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False} | _CONVOLUTION,
    ),
}


def family_config(name):
    family = FAMILIES[name]
    return AutoConfig.for_model(family.model_type, **copy.deepcopy(family.settings))


def loader_of(name):
    """The class with which a user loads a published model of the family."""
    return AutoModelForImageTextToText if FAMILIES[name].has_vision else AutoModelForCausalLM


@torch.no_grad()
def family_model(name, seed=0):
    """Norms, biases and sinks are random too, so that losing one shows."""
    torch.manual_seed(seed)
    model = loader_of(name).from_config(family_config(name)).eval()
    for key, tensor in model.state_dict().items():
        if tensor.ndim == 1 and tensor.is_floating_point() and "inv_freq" not in key:
            tensor.add_(0.1 * torch.randn_like(tensor))
    return model


def save_family(name, folder, seed=0):
    family_model(name, seed).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder
