"""Models with random weights, for where nothing can be downloaded or a real one would be too slow."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

_SIZES = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
QWEN3_600M = dict(zip(_SIZES, (151_936, 1024, 3072, 28, 16), strict=True)) | {"num_key_value_heads": 8, "head_dim": 128}
SMALL = dict(zip(_SIZES, (8192, 64, 128, 2, 2), strict=True)) | {"num_key_value_heads": 1, "head_dim": 32}
_MIDDLE = dict(zip(_SIZES, (49_152, 512, 1536, 8, 8), strict=True)) | {"num_key_value_heads": 2, "head_dim": 64}
_EXPERTS = {"num_experts": 32, "num_experts_per_tok": 4, "moe_intermediate_size": 256, "norm_topk_prob": True}
_DELTA_NET = {
    "linear_num_key_heads": 4,
    "linear_num_value_heads": 8,
    "linear_key_head_dim": 64,
    "linear_value_head_dim": 64,
}
BY_NAME: dict[str, dict[str, Any]] = {
    "experts": _MIDDLE | _EXPERTS | {"model_type": "qwen3_moe"},
    "hybrid": _MIDDLE | _DELTA_NET | {"model_type": "qwen3_5_text"},
    "long_tailed": _MIDDLE | {"vocab_size": 16_384, "num_hidden_layers": 4, "mean_length": 300},
}

_END = "<|end|>"
_TEMPLATE = (
    "{% for message in messages %}{{ message.role }}\n{{ message.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant\n{% endif %}"
)


def save(sizes: dict[str, Any], folder: Path, text: Iterable[str]) -> Path:
    """The tokenizer is fitted to `text`, so that prompts are about as long as under a real one."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    backend.train_from_iterator(
        text, trainers.BpeTrainer(vocab_size=4096, special_tokens=[_END], initial_alphabet=alphabet)
    )
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token=_END, pad_token=_END, chat_template=_TEMPLATE
    )
    tokenizer.save_pretrained(folder)
    settings = {"model_type": "qwen3", "max_position_embeddings": 40_960, "eos_token_id": 0} | sizes
    mean_length = settings.pop("mean_length", None)
    config = AutoConfig.for_model(**settings, tie_word_embeddings=not mean_length)
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        if mean_length:
            _stop_at_random(model, mean_length)
    model.save_pretrained(folder)
    return folder


@torch.no_grad()
def _stop_at_random(model: Any, mean_length: int) -> None:
    """Give the end token about the same chance after every token, so that lengths are geometric: a long tail."""
    model.get_input_embeddings().weight[:, 0] = 8
    tokens, weight = torch.randint(model.config.vocab_size, (4, 256)), model.get_output_embeddings().weight
    for _ in range(8):
        states = model.model(tokens).last_hidden_state
        chance = (states @ weight.T).float().softmax(dim=2)[:, :, 0].mean()
        weight[0, 0] -= (chance * mean_length).log() / states[:, :, 0].mean()
