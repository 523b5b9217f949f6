# The model's own logits
_target_: components.engines.steering.Unguided
