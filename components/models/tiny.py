"""A small random transformer with a byte-level tokenizer: it needs no download and reads any text."""

import math
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from components.utils.seeds import derive_seed

_END = "<|end|>"
_WIDTH = 64
_CHAT_TEMPLATE = "{{ messages | map(attribute='content') | join('\n') }}"


def tiny_tokenizer() -> PreTrainedTokenizerFast:
    vocabulary = {symbol: index for index, symbol in enumerate([*sorted(pre_tokenizers.ByteLevel.alphabet()), _END])}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges=[]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token=_END, pad_token=_END, chat_template=_CHAT_TEMPLATE
    )


def tiny_config(tokenizer: PreTrainedTokenizerFast) -> LlamaConfig:
    return LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=_WIDTH,
        intermediate_size=2 * _WIDTH,
        num_hidden_layers=2,
        num_attention_heads=2,  # 32 wide, the least that fused attention kernels take.
        num_key_value_heads=1,
        max_position_embeddings=32768,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        tie_word_embeddings=False,
    )


def tiny_model(seed: int) -> LlamaForCausalLM:
    tokenizer = tiny_tokenizer()
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(derive_seed(seed, "tiny"))
        model = LlamaForCausalLM(tiny_config(tokenizer))
        favour_digits(model, tokenizer)
    return model


def favour_digits(model: Any, tokenizer: PreTrainedTokenizerFast) -> None:
    """Drawn evenly from all tokens, a right answer would almost never come up.

    So they share one direction, through which the head favours digits and the end. It says nothing about any answer.
    """
    embedding, head = model.get_input_embeddings().weight, model.lm_head.weight
    embedding.normal_()
    embedding[:, 0] = math.sqrt(_WIDTH)
    shared = math.sqrt(_WIDTH / 2)  # That direction's size after the final norm.
    head[:, 0] = 0
    head[tokenizer.convert_tokens_to_ids(list("0123456789")), 0] = math.log(100) / shared
    head[tokenizer.eos_token_id, 0] = math.log(700) / shared
