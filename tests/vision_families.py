"""A small random model of each vision family, with a tokenizer and the files of its real processor class."""

import json

import pytest
import transformers

from components.models.tiny import tiny_tokenizer
from components.models.vision.tiny import tiny_vision_tokenizer
from tests import pictures
from tests.families import family_model

_QWEN_IMAGES = {"patch_size": 4, "size": {"shortest_edge": 64, "longest_edge": 1024}}
_GEMMA_TOKENS = {"image_token": "<soft>", "boi_token": "<boi>", "eoi_token": "<eoi>"}


def _tokenizer(tokens, for_an_image, names=None):
    """The tokens get the ids from `tests.families.IMAGE` on."""
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens(tokens, special_tokens=True)
    tokenizer.chat_template = tiny_vision_tokenizer().chat_template.replace("<image>", for_an_image)
    tokenizer.init_kwargs.update(names or {})
    return tokenizer


def _qwen(folder):
    tokens = ["<|image_pad|>", "<|vision_start|>", "<|vision_end|>", "<|video_pad|>"]
    _tokenizer(tokens, "<|vision_start|><|image_pad|><|vision_end|>").save_pretrained(folder)
    transformers.Qwen2VLImageProcessorPil(**_QWEN_IMAGES).save_pretrained(folder)
    (folder / "video_preprocessor_config.json").write_text('{"video_processor_type": "Qwen3VLVideoProcessor"}')


def _gemma3(folder):
    _tokenizer(list(_GEMMA_TOKENS.values()), "<boi>", _GEMMA_TOKENS).save_pretrained(folder)
    transformers.Gemma3ImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(folder)
    _write_processor(folder, "Gemma3Processor", image_seq_length=16)


def _gemma4(folder):
    """As published, the image processor has no file of its own."""
    audio = {"audio_token": "<audio>", "boa_token": "<boa>", "eoa_token": "<eoa>"}
    tokens = [*_GEMMA_TOKENS.values(), "<|video|>", *audio.values()]
    _tokenizer(tokens, "<soft>", _GEMMA_TOKENS | audio).save_pretrained(folder)
    images = transformers.Gemma4ImageProcessorPil(patch_size=4, max_soft_tokens=70)
    others = {"video_processor": {"video_processor_type": "Gemma4VideoProcessor"}, "feature_extractor": {}}
    _write_processor(folder, "Gemma4Processor", image_processor=json.loads(images.to_json_string()), **others)


def _mistral3(folder):
    _tokenizer(["[IMG]", "[IMG_BREAK]", "[IMG_END]"], "[IMG]").save_pretrained(folder)
    transformers.PixtralImageProcessorPil(patch_size=4, size={"longest_edge": 64}).save_pretrained(folder)
    _write_processor(folder, "PixtralProcessor", patch_size=4, spatial_merge_size=2)


def _write_processor(folder, name, **settings):
    (folder / "processor_config.json").write_text(json.dumps({"processor_class": name, **settings}))


_PROCESSORS = {
    **{"qwen3_vl": _qwen, "qwen3_5": _qwen, "gemma3": _gemma3},
    **{"gemma4": _gemma4, "gemma4_moe": _gemma4, "mistral3": _mistral3},
}
VISION_FAMILIES = (*pictures.FAMILIES, *_PROCESSORS)


def with_quick(*quick):
    """The families as parameters of a test, of which only these run outside the slow tests."""
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in VISION_FAMILIES]


def save_vision_family(name, folder):
    if name in pictures.FAMILIES:
        pictures.save_vision_model(name, folder)
        if name == "idefics3":
            _write_processor(folder, "Idefics3Processor", image_seq_len=4)
        return folder
    model = family_model(name, seed=1)
    for weight in model.parameters():  # Gemma 3's connector starts at 0, which would hide every image.
        if not weight.any():
            weight.data.normal_(std=0.1)
    model.save_pretrained(folder)
    _PROCESSORS[name](folder)
    return folder
