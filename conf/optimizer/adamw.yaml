# AdamW for all weights, with 8 bytes of state for each
_target_: components.optimizers.spec.AdamW
