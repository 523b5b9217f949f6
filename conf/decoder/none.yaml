# The model's own logits
_target_: components.engines.decoders.Unguided
