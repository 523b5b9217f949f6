"""What the checks share: the device, random models and episodes, and the two ways in which a check does not pass."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

from components.models.policy import Policy
from components.models.spec import Lora, ModelSpec
from components.models.tiny import tiny_tokenizer
from components.types import Author, Episode, Task
from components.utils.fast_path import FastPath
from orchestrator.trainer.devices import has_bfloat16

_SIZES = {"hidden_size": 128, "intermediate_size": 192, "num_hidden_layers": 2, "num_attention_heads": 4}
_GROUPED = _SIZES | {"num_key_value_heads": 2, "head_dim": 64}
_WINDOWS = {"sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"]}
_EXPERTS = {"num_experts_per_tok": 4}
"""Of four. Every token takes every expert, since a choice that rounding tips would look like a fault."""
_DELTA_NET = {
    **{"layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 2, "linear_num_value_heads": 2},
    **{"linear_key_head_dim": 32, "linear_value_head_dim": 32},
}
_QWEN_EXPERTS = _EXPERTS | {"num_experts": 4, "moe_intermediate_size": 48, "shared_expert_intermediate_size": 48}
ARCHITECTURES: dict[str, dict[str, Any]] = {
    "llama": _GROUPED | {"tie_word_embeddings": True},
    "qwen2": _GROUPED | _WINDOWS | {"use_sliding_window": True},
    "qwen3": _GROUPED,
    "mistral": _GROUPED | {"sliding_window": 24},
    "gemma3_text": _GROUPED | _WINDOWS,
    "gpt2": {"n_embd": 128, "n_layer": 2, "n_head": 2, "n_positions": 2048},
    "gemma2": _GROUPED | _WINDOWS | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gpt_oss": _GROUPED | _WINDOWS | _EXPERTS | {"num_local_experts": 4, "intermediate_size": 48},
    "qwen3_next": _GROUPED | _DELTA_NET | _QWEN_EXPERTS,
}
VOCABULARY = 257


class Mismatch(Exception):
    """A fast path is wrong, or could not be used."""


class NotHere(Exception):
    """This machine lacks what the check needs."""


@dataclass(frozen=True)
class Bench:
    """Where a check runs."""

    device: torch.device
    gpus: int
    folder: Path
    """An empty one, for its files."""
    cpu_kernels: bool = False
    """Whether models use the C++ kernels. Without them, a CPU computes as a GPU does."""

    @property
    def dtypes(self) -> list[torch.dtype]:
        """Those that runs can compute in here. The last is their default."""
        return [torch.float32, *([torch.bfloat16] if has_bfloat16(self.device) else [])]

    def model(self, architecture: str, **sizes: Any) -> Path:
        """The folder of a random model that reads bytes."""
        folder = self.folder / architecture
        if not folder.exists():
            tokenizer = tiny_tokenizer()
            tokens = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": None}
            settings = ARCHITECTURES[architecture] | tokens | {"vocab_size": VOCABULARY, "initializer_range": 0.08}
            torch.manual_seed(0)
            AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **settings | sizes)).save_pretrained(
                folder
            )
            tokenizer.save_pretrained(folder)
        return folder

    def policy(
        self, architecture: str, dtype: torch.dtype, *, fast: bool = True, rank: int = 0, recomputes: bool = False
    ) -> Policy:
        spec = ModelSpec(str(self.model(architecture)), gradient_checkpointing=recomputes, lora=Lora(rank))
        return nudged(Policy.load(spec, dtype, 0, savings=FastPath(fast, self.cpu_kernels)), 0).place(self.device)


@torch.no_grad()
def nudged(policy: Policy, seed: int) -> Policy:
    """Moves every trained weight, as training would. A new adapter is zero, which hides half of its gradient."""
    generator = torch.Generator().manual_seed(seed)
    for weight in policy.trainable().values():
        weight.add_(0.02 * torch.randn(weight.shape, generator=generator).to(weight.device))
    return policy


def episode_of(prompt: Sequence[int], response: Sequence[int], temperature: float = 1.0) -> Episode:
    episode = Episode(Task("", ""))
    episode.append(prompt, Author.PROMPT)
    episode.append_turn(response, [0.0] * len(response), temperature, [0] * len(response))
    return episode


def random_tokens(rng: random.Random, count: int) -> list[int]:
    return rng.choices(range(VOCABULARY), k=count)


def relative_error(found: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    """The largest of the tensors' errors, each as a share of its norm, or of a hundredth of the largest norm."""
    floor = 0.01 * max(each.double().norm().item() for each in expected)
    pairs = zip(found, expected, strict=True)
    errors = [(ours.double() - theirs).norm() / theirs.double().norm().clamp(min=floor) for ours, theirs in pairs]
    return torch.stack(errors).max().item()


def within(error: float, limit: float, case: str) -> float:
    if not error <= limit:
        raise Mismatch(f"{case}: an error of {error:.2g}, where rounding explains {limit:.2g}")
    return error


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def largest(errors: dict[torch.dtype, list[float]]) -> str:
    return "largest error " + ", ".join(f"{max(found):.1e} in {name_of(dtype)}" for dtype, found in errors.items())


def refuse_fallback(message: str) -> None:
    """A run would only warn, but here the kernel itself is on trial."""
    raise Mismatch(message)


def require_savings(architecture: str, refused: Mapping[str, str]) -> None:
    """A run goes on without a saving that fails its start-up comparison, so a check would pass without testing it."""
    if refused:
        raise Mismatch("; ".join(f"{architecture} is refused fast_path.{name}: {why}" for name, why in refused.items()))
