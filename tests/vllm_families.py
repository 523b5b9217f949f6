"""What the tests expect of each family under vLLM's CPU build. The docs' table of families is made from it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class UnderVllm:
    precision: str = "float32"
    """The widest one that vLLM has kernels for, in which the family is tested."""
    merges_lora: bool = False
    """Whether an adapter with the default targets reaches vLLM merged into the weights."""
    reports_routes: bool = False
    """Whether vLLM reports its experts for routing replay, under the model runner that it uses on GPUs."""
    refusal: str | None = None
    """Why a run is refused. The CPU build then cannot serve the family from its own folder either."""


_NO_TORCHVISION = "vLLM's class for it imports torchvision, which does not load beside the CPU build"

UNDER_VLLM = {
    "qwen3_moe": UnderVllm(merges_lora=True, reports_routes=True),
    "qwen3_next": UnderVllm("bfloat16", merges_lora=True),
    "qwen3_5": UnderVllm("bfloat16", refusal=_NO_TORCHVISION),
    "qwen3_vl": UnderVllm(refusal=_NO_TORCHVISION),
    "gpt_oss": UnderVllm(merges_lora=True, reports_routes=True),
    "gemma3": UnderVllm(),
    "gemma4": UnderVllm(),
    "gemma4_moe": UnderVllm(merges_lora=True, reports_routes=True),
    "deepseek_v3": UnderVllm(merges_lora=True),
    "glm4_moe": UnderVllm(merges_lora=True, reports_routes=True),
    "mistral3": UnderVllm(),
    "phi3": UnderVllm(),
    "olmo3": UnderVllm(),
    "smollm3": UnderVllm(),
    "lfm2": UnderVllm(),
}
