"""The switches of the optimisations that change no result. `conf/config.yaml` says what each does."""

from dataclasses import dataclass, fields, replace


@dataclass(frozen=True)
class FastPath:
    enabled: bool = True

    shared_prompts: bool = True
    shared_responses: bool = True
    fused_projections: bool = True
    continuous_batching: bool = True
    kept_turns: bool = True
    cuda_graphs: bool = True

    skip_zero_advantage: bool = True
    shared_prefixes: bool = True
    sparse_attention: bool = True
    flex_attention: bool = True
    chunked_head: bool = True
    lean_layers: bool = True
    fused_optimiser: bool = True

    background_saving: bool = True

    def __post_init__(self) -> None:
        if not self.enabled:
            for saving in fields(self):
                object.__setattr__(self, saving.name, False)

    def for_any_architecture(self) -> "FastPath":
        """Return these switches without the optimisations that depend on the model's architecture."""
        outside = ("enabled", "continuous_batching", "skip_zero_advantage", "fused_optimiser", "background_saving")
        return replace(self, **{saving.name: False for saving in fields(self) if saving.name not in outside})

    def switched_off(self) -> list[str]:
        return [saving.name for saving in fields(self) if not getattr(self, saving.name)]


ALL_SAVINGS = FastPath()
