# AdamW with 2 bytes of state for each weight of the hidden matrices, from bitsandbytes
_target_: components.optimizers.spec.AdamW8bit
