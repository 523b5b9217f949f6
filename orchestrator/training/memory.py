"""An estimate of each rank's peak memory, made before the model goes to its device."""

from dataclasses import dataclass
from typing import Any

import psutil
import torch
from rich.filesize import decimal

from components.critics.spec import OwnModel
from components.engines.vllm.spec import Vllm
from components.models.chunked_head import KEPT_ELEMENTS
from components.models.policy import Policy
from components.needs import Need
from components.regularisers.reference import Frozen, Soup
from orchestrator.config.job import Job
from orchestrator.training.parts import Parts


@dataclass(frozen=True)
class Shape:
    """What the estimate needs to know of a model."""

    weights: int
    trained: int
    layers: int
    width: int
    mlp_width: int
    kv_width: int
    """Key heads times their width."""
    compute_bytes: int
    vocabulary: int = 0
    frozen_tower: int = 0
    """The float32 weights of a vision tower that is left as it is while the rest is trained."""

    @classmethod
    def of(cls, policy: Policy) -> "Shape":
        config: Any = policy.model.config.get_text_config()
        width, heads = config.hidden_size, getattr(config, "num_attention_heads", 1)
        head_width = getattr(config, "head_dim", None) or width // heads
        mlp_width = getattr(config, "intermediate_size", None)
        return cls(
            weights=sum(parameter.numel() for parameter in policy.parameters()),
            trained=sum(parameter.numel() for parameter in policy.trainable().values()),
            layers=config.num_hidden_layers,
            width=width,
            mlp_width=mlp_width if isinstance(mlp_width, int) else 4 * width,
            kv_width=(getattr(config, "num_key_value_heads", None) or heads) * head_width,
            compute_bytes=policy.dtype.itemsize,
            vocabulary=config.vocab_size,
            frozen_tower=0
            if policy.adapter
            else sum(each.numel() for each in policy.model.parameters() if not each.requires_grad),
        )


@dataclass(frozen=True)
class Use:
    what: str
    size: int
    advice: str


def needs(job: Job, shape: Shape, ranks: int, device_type: str, available: int = 0) -> list[Use]:
    """What one rank holds on its device at the worst moment, largest first. Libraries' own memory is not counted."""
    shards = ranks if job.hardware.is_sharded(ranks) else 1
    is_lora = shape.trained + shape.frozen_tower < shape.weights
    # A float32 weight, its gradient and AdamW's two moments; a frozen weight once.
    state = 16 * shape.trained + (shape.compute_bytes if is_lora else 4) * (shape.weights - shape.trained)
    # A critic and a teacher are taken to be of the policy's size.
    state *= 2 if job.algo.has_critic and isinstance(job.algo.critic, OwnModel) and not job.trains_scorer else 1
    state += shape.compute_bytes * shape.weights if job.needs(Need.TEACHER) else 0
    is_copied = not is_lora or isinstance(job.algo.reference, Soup)
    state += 4 * shape.weights if job.needs(Need.REFERENCE) and is_copied else 0
    is_reference = job.needs(Need.REFERENCE) and isinstance(job.algo.reference, Frozen)
    state += 4 * shape.weights if job.needs(Need.START) and not is_lora and not is_reference else 0
    state += shards * shape.compute_bytes * shape.weights if job.needs(Need.START_SAMPLES) else 0
    state = 0 if job.hardware.offload and device_type == "cuda" else state // shards
    smaller = ["use more GPUs under hardware=fsdp", "set hardware.offload=true"]
    smaller += [] if is_lora else ["set model.lora.rank=16"]
    found = [Use("weights and optimiser", state, ", or ".join(smaller))]

    tokens = max(job.batch.micro_batch_tokens(device_type), _response_tokens(job))
    block = 8 * shape.width + shape.compute_bytes * (5 * shape.width + 3 * shape.mlp_width + 4 * shape.kv_width)
    per_token = shape.layers * 4 * shape.width + block if job.model.gradient_checkpointing else shape.layers * block
    kept = tokens * per_token + 4 * min(tokens * shape.vocabulary, KEPT_ELEMENTS[device_type])
    update = Use("activations", kept, "lower batch.max_tokens, or set model.gradient_checkpointing=true")
    if job.engine.concurrent:
        return sorted([*found, update], key=lambda need: -need.size)

    if device_type == "cuda" and isinstance(job.engine, Vllm):  # It sleeps during the update.
        awake = Use("vLLM", int(job.engine.gpu_share * available), "lower engine.gpu_share, or use engine=vllm_server")
        return sorted([*found, max(update, awake, key=lambda need: need.size)], key=lambda need: -need.size)

    rows = min(getattr(job.engine, "max_sequences", 1), -(-job.batch.prompts * job.batch.samples // ranks))
    cache_bytes = shape.compute_bytes if device_type == "cuda" else 4
    cache = rows * _response_tokens(job) * 2 * shape.layers * shape.kv_width * cache_bytes
    found.append(Use("the engine's weights", shape.compute_bytes * shape.weights, "use engine=vllm_server"))
    # Generation and the update take turns.
    found.append(max(update, Use("the KV cache", cache, "lower engine.max_sequences"), key=lambda need: need.size))
    return sorted(found, key=lambda need: -need.size)


def estimate(job: Job, parts: Parts) -> list[Use]:
    return needs(job, Shape.of(parts.policy), parts.ranks.size, parts.device.type, room(parts.device))


def room(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total


def shortage(found: list[Use], available: int) -> str | None:
    """What to change, if it is not likely to fit."""
    total = sum(need.size for need in found)
    if total <= 0.9 * available:
        return None
    parts = "; ".join(f"{decimal(need.size)} for {need.what} ({need.advice})" for need in found if need.size)
    return f"Each rank is likely to need about {decimal(total)} and has {decimal(available)}: {parts}."


def _response_tokens(job: Job) -> int:
    return job.episode.max_tokens if job.has_env else job.sampling.max_tokens
