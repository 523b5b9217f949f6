"""The switches of the optimisations that change no result. `conf/config.yaml` says what each does."""

from dataclasses import dataclass, fields, replace

_BUILT_ON = {
    "shared_prompts": ("paged_cache",),
    "paged_cache": ("shared_responses", "kept_turns", "cuda_graphs"),
    "packing": ("shared_prefixes", "sparse_attention"),
    "sparse_attention": ("flex_attention",),
}


@dataclass(frozen=True)
class FastPath:
    enabled: bool = True
    cpu_kernels: bool = True

    shared_prompts: bool = True
    paged_cache: bool = True
    mixed_lengths: bool = True
    shared_responses: bool = True
    fused_projections: bool = True
    continuous_batching: bool = True
    kept_turns: bool = True
    cuda_graphs: bool = True

    skip_zero_advantage: bool = True
    packing: bool = True
    shared_prefixes: bool = True
    sparse_attention: bool = True
    flex_attention: bool = True
    chunked_head: bool = True
    lean_layers: bool = True
    grouped_experts: bool = True
    fused_optimiser: bool = True

    background_saving: bool = True

    def __post_init__(self) -> None:
        if not self.enabled:
            for saving in fields(self):
                object.__setattr__(self, saving.name, False)

    def without(self, *savings: str) -> "FastPath":
        """Return these switches without the named savings, and without those that build on one that is off."""
        off = {*savings, *self.switched_off()}
        for saving, dependants in _BUILT_ON.items():
            if saving in off:
                off.update(dependants)
        return replace(self, **dict.fromkeys(off, False))

    def switched_off(self) -> list[str]:
        return [saving.name for saving in fields(self) if not getattr(self, saving.name)]


ALL_SAVINGS = FastPath()
