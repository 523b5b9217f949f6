"""Small checkpoints in the quantised formats in which models are published."""

import json

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from components.models.tiny import tiny_tokenizer
from components.utils.bitsandbytes_import import import_bitsandbytes
from tests.families import family_model, save_family

FP4_VALUES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
NF4 = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}


def with_bitsandbytes(folder, **settings):
    import_bitsandbytes()
    config = BitsAndBytesConfig(**settings)
    return AutoModelForCausalLM.from_pretrained(folder, quantization_config=config, device_map="cpu")


def save_bitsandbytes(folder, plain=None, **settings):
    """Return a plain model with the values that bitsandbytes reads from the checkpoint."""
    model = with_bitsandbytes(plain or save_family("smollm3", folder / "plain"), **settings)
    model.save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return model.dequantize(torch.float32)


def save_fp8(folder, block=32):
    """Each block of a matrix is float8 times its `scale_inv`, as in Qwen3's and DeepSeek-V3's. Return its values."""
    stored = load_file(save_family("qwen3_moe", folder) / "model.safetensors")
    values = dict(stored)
    for name in [name for name in stored if name.endswith("_proj.weight")]:
        rows, columns = stored[name].shape
        scales = 0.002 + 0.002 * torch.rand(-(-rows // block), -(-columns // block))
        spread = scales.repeat_interleave(block, 0).repeat_interleave(block, 1)[:rows, :columns]
        stored[name], stored[f"{name}_scale_inv"] = (stored[name] / spread).to(torch.float8_e4m3fn), scales
        values[name] = stored[name].float() * spread
    rewrite(folder, values)
    expected = AutoModelForCausalLM.from_pretrained(folder)
    expected.load_state_dict({name: each.clone() for name, each in expected.state_dict().items()}, assign=True)
    rewrite(folder, stored, quant_method="fp8", fmt="e4m3", activation_scheme="dynamic", weight_block_size=[block] * 2)
    return expected


def save_mxfp4(folder):
    """Every 32 inputs of an expert are 4-bit floats times a power of two, as in gpt-oss. Return their values."""
    stored, expected = load_file(save_family("gpt_oss", folder) / "model.safetensors"), family_model("gpt_oss")
    for name in [name for name in stored if name.endswith("_proj")]:
        experts, inputs, outputs = stored.pop(name).shape
        codes = torch.randint(16, (experts, outputs, inputs // 32, 32))
        exponents = torch.randint(-6, -3, codes.shape[:-1])
        stored[f"{name}_blocks"] = (codes[..., ::2] + 16 * codes[..., 1::2]).to(torch.uint8)
        stored[f"{name}_scales"] = (exponents + 127).to(torch.uint8)
        expected.get_parameter(name).data = (FP4_VALUES[codes] * 2.0 ** exponents[..., None]).flatten(2).mT
    plain = ["model.layers.*.self_attn", "model.layers.*.mlp.router", "model.embed_tokens", "lm_head"]
    rewrite(folder, stored, quant_method="mxfp4", modules_to_not_convert=plain)
    return expected


def rewrite(folder, weights=None, **quantization):
    if weights:
        weights = {name: each.clone() for name, each in weights.items()}
        (folder / "model.safetensors").unlink()
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
    if quantization:
        config = json.loads((folder / "config.json").read_bytes())
        (folder / "config.json").write_text(json.dumps(config | {"quantization_config": quantization}))


CHECKPOINTS = {
    "nf4": lambda folder: save_bitsandbytes(folder, **NF4, bnb_4bit_use_double_quant=True),
    "fp4": lambda folder: save_bitsandbytes(folder, load_in_4bit=True, bnb_4bit_quant_storage=torch.float32),
    "int8": lambda folder: save_bitsandbytes(folder, load_in_8bit=True),
    "fp8": save_fp8,
    "mxfp4": save_mxfp4,
}
