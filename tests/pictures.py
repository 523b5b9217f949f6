"""Pictures, and small random vision-language models of both families."""

import numpy as np
import torch
import transformers
from PIL import Image

from components.data.images import image_source_of
from components.models.tiny import tiny_tokenizer
from components.models.vision.tiny import tiny_vision_config, tiny_vision_processor, tiny_vision_tokenizer

FAMILIES = ("idefics3", "qwen2_5_vl")


def noise(seed, size=(32, 32)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (*size[::-1], 3), dtype=np.uint8))


def picture(seed, size=(32, 32)):
    return image_source_of(noise(seed, size))


def save_vision_model(family, folder, seed=0):
    """The first splits an image into tiles. In the second, a vector is 8 pixels wide."""
    config, tokenizer, processor = _idefics3() if family == "idefics3" else _qwen()
    config.get_text_config().initializer_range = config.initializer_range = 0.15
    config.vision_config.initializer_range = 0.15
    torch.manual_seed(seed)
    for part in (transformers.AutoModelForImageTextToText.from_config(config), tokenizer, processor):
        part.save_pretrained(folder)
    return folder


def _idefics3():
    processor = tiny_vision_processor(do_image_splitting=True, size={"longest_edge": 64})
    config = tiny_vision_config()
    config.scale_factor = 2
    return config, tiny_vision_tokenizer(), processor


def _qwen():
    tokenizer, names = tiny_tokenizer(), ["vision_start", "image_pad", "vision_end", "video_pad"]
    tokenizer.add_tokens([f"<|{name}|>" for name in names], special_tokens=True)
    image = "<|vision_start|><|image_pad|><|vision_end|>"
    tokenizer.chat_template = tiny_vision_tokenizer().chat_template.replace("<image>", image)
    text = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    text |= {"num_key_value_heads": 1, "vocab_size": 261, "bos_token_id": None, "eos_token_id": 256}
    text["rope_parameters"] = {"rope_type": "default", "rope_theta": 20.0, "mrope_section": [2, 3, 3]}
    tower = {"depth": 2, "hidden_size": 16, "intermediate_size": 24, "num_heads": 2, "out_hidden_size": 32}
    tower |= {"patch_size": 4, "window_size": 16, "fullatt_block_indexes": [1]}
    ids = {"vision_start_token_id": 257, "image_token_id": 258, "vision_end_token_id": 259, "video_token_id": 260}
    config = transformers.Qwen2_5_VLConfig(text_config=text, vision_config=tower, **ids)
    processor = transformers.Qwen2VLImageProcessorPil(patch_size=4, size={"shortest_edge": 64, "longest_edge": 1024})
    return config, tokenizer, processor
