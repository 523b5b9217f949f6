"""Estimates the activation memory of one micro-batch, from what each layer saves for the backward pass.

The factors for short-lived tensors are fitted to peaks that `tests/simulated_gpu` tracks.
"""

from dataclasses import dataclass

from components.models.fast.chunked_head import KEPT_ELEMENTS, SLICE_ELEMENTS
from components.models.shape import Shape
from components.models.spec import ModelSpec
from components.utils.fast_path import FastPath
from orchestrator.planning.estimate import FLOAT32


@dataclass(frozen=True)
class Activations:
    """Estimates one model's activation memory. All results are in bytes."""

    shape: Shape
    model: ModelSpec
    savings: FastPath
    compute_bytes: int
    device_type: str
    reads_statistics: bool = False
    """Whether the loss reads more of each distribution than one log-probability, such as its entropy."""
    is_sharded: bool = False
    """FSDP2 gathers the weights in the compute precision."""

    def between_blocks(self, tokens: int) -> int:
        """Returns what a forward pass over `tokens` tokens keeps of all blocks for the backward pass."""
        shape = self.shape
        if self.model.gradient_checkpointing:
            return shape.layers * tokens * self._residual_bytes * shape.width
        return shape.layers * self._block(tokens)

    def at_head(self, tokens: int) -> int:
        """Returns the peak while the loss is computed, and its gradient passes through the head."""
        hidden_states = tokens * self.shape.width * (3 * self._residual_bytes + self.compute_bytes)
        return self.between_blocks(tokens) + self._head(tokens) + hidden_states

    def in_block(self, tokens: int) -> int:
        """Returns the peak of the backward pass through a block."""
        recomputed = self._block(tokens) if self.model.gradient_checkpointing else 0
        return self.between_blocks(tokens) + recomputed + self._temporary(tokens)

    def without_gradient(self, tokens: int) -> int:
        """Returns the peak of a forward pass without gradients."""
        logits = tokens * self.shape.vocabulary
        if self._is_chunked:
            logits = min(logits, (KEPT_ELEMENTS if self.reads_statistics else SLICE_ELEMENTS)[self.device_type])
        return max(self._temporary(tokens), 12 * logits)

    @property
    def _is_chunked(self) -> bool:
        return self.shape.capabilities.allowed(self.savings).chunked_head

    @property
    def _is_lean(self) -> bool:
        return self.shape.capabilities.allowed(self.savings).lean_layers

    @property
    def _residual_bytes(self) -> int:
        """The residual stream has the precision of the embedding's weights."""
        return self.compute_bytes if self.model.lora.rank or self.is_sharded else FLOAT32

    def _block(self, tokens: int) -> int:
        """Returns what one transformer block saves for the backward pass."""
        shape, compute = self.shape, self.compute_bytes
        normed_heads = shape.query_width + shape.kv_width if shape.has_query_norm else 0
        per_token = compute * (2 * shape.query_width + 2 * shape.kv_width + 2 * shape.mlp_width)
        if self._is_lean:
            per_token += 2 * self._residual_bytes * shape.width + compute * normed_heads
        else:  # Norms keep float32 steps, the gate its activation, and attention its keys for every head.
            per_token += (FLOAT32 + self._residual_bytes) * 2 * shape.width + (FLOAT32 + compute) * normed_heads
            per_token += compute * (shape.mlp_width + 2 * (shape.query_width - shape.kv_width))
        if shape.experts_per_token:  # Each expert's output, and the activation of its gate.
            per_token += compute * (shape.experts_per_token * shape.width + shape.mlp_width)
        if shape.mixer_bytes:  # In the place of attention. A block that is recomputed may be of either kind.
            share = 1 if self.model.gradient_checkpointing else 1 - shape.kv_layers / shape.layers
            attention = compute * 2 * (shape.query_width + shape.kv_width)
            per_token += int(share * max(0, shape.mixer_bytes - attention))
        if self.model.lora.rank:  # Each adapter keeps a copy of its input.
            return tokens * (per_token + compute * shape.trained(self.model).adapter_inputs // shape.layers)
        per_token += compute * ((2 if self._is_lean else 5) * shape.width + shape.mlp_width)
        per_token += compute * shape.experts_per_token * shape.width
        is_cast = not (self._is_lean or self.is_sharded or compute == FLOAT32)
        return tokens * per_token + is_cast * compute * shape.block_weights

    def _temporary(self, tokens: int) -> int:
        """Returns the temporary tensors of one transformer block, which are freed at once."""
        shape = self.shape
        of_mlp = 3 * self.compute_bytes * max(shape.mlp_width, shape.experts_per_token * shape.width)
        return tokens * (of_mlp + 4 * self._residual_bytes * shape.width)

    def _head(self, tokens: int) -> int:
        shape = self.shape
        logits, kept = tokens * shape.vocabulary, KEPT_ELEMENTS[self.device_type]
        is_chunked = self._is_chunked
        if is_chunked and not self.reads_statistics:
            return FLOAT32 * min(logits, kept) + 16 * min(logits, SLICE_ELEMENTS[self.device_type])
        head_bytes = self._residual_bytes + self.compute_bytes
        head_gradient = 0 if self.model.lora.rank else head_bytes * shape.vocabulary * shape.width
        return (16 if self.reads_statistics else 12) * (min(logits, kept) if is_chunked else logits) + head_gradient
