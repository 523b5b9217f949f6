"""The tiny model behind a small random vision tower, in SmolVLM's architecture. An image is 16 tokens."""

from typing import Any

import torch
import transformers
from transformers import Idefics3Config, Idefics3ForConditionalGeneration, PreTrainedTokenizerFast

from components.models.tiny import favour_digits, tiny_config, tiny_tokenizer
from components.utils.seeds import derive_seed

_SIDE, _PATCH, _WIDTH = 32, 8, 32
_PLACEHOLDER = "<image>"
_CHAT_TEMPLATE = (
    "{% for message in messages %}{{ '' if loop.first else '\n' }}"
    "{% if message.content is string %}{{ message.content }}{% else %}"
    "{% for part in message.content %}{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}"
    "{% endif %}{% endfor %}"
)


def tiny_vision_tokenizer() -> PreTrainedTokenizerFast:
    tokenizer = tiny_tokenizer()
    # SmolVLM's processor would add the last one itself, beyond the model's vocabulary.
    special = [_PLACEHOLDER, "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
    tokenizer.add_tokens(special, special_tokens=True)
    tokenizer.chat_template = _CHAT_TEMPLATE
    return tokenizer


def tiny_vision_processor(**settings: Any) -> Any:
    side = {"longest_edge": _SIDE}
    # White becomes nearly 0, or a random tower would show little but the background. Exactly 0 would mean padding.
    usual: Any = {"size": side, "max_image_size": side, "do_image_splitting": False, "image_mean": [0.99] * 3}
    return transformers.Idefics3ImageProcessorPil(**usual | settings)


def tiny_vision_config() -> Idefics3Config:
    tokenizer = tiny_vision_tokenizer()
    tower = {"hidden_size": _WIDTH, "intermediate_size": 2 * _WIDTH, "num_hidden_layers": 1, "num_attention_heads": 1}
    return Idefics3Config(
        text_config=tiny_config(tokenizer).to_dict(),
        vision_config=tower | {"image_size": _SIDE, "patch_size": _PATCH},
        scale_factor=1,
        image_token_id=tokenizer.get_vocab()[_PLACEHOLDER],
        tie_word_embeddings=False,
    )


def tiny_vision_model(seed: int) -> Idefics3ForConditionalGeneration:
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(derive_seed(seed, "tiny vision"))
        model = Idefics3ForConditionalGeneration(tiny_vision_config())
        favour_digits(model, tiny_vision_tokenizer())
        # These layers carry an image to the answer. At the usual small scale, hardly any of it would arrive.
        for name, weight in model.named_parameters():
            if ".connector." in name or (".text_model." in name and (".v_proj." in name or ".o_proj." in name)):
                weight.normal_(std=weight.shape[1] ** -0.5)
    return model
