"""The built-in optimisers, which `optimizer=` chooses from."""

from components.optimizers.spec import AdamW, AdamW8bit, Muon

__all__ = ["AdamW", "AdamW8bit", "Muon"]
