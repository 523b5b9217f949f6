# AReaL: clip around the weights at the step's start, weighted by their ratio to the sampler
_target_: components.losses.corrections.Masked
floor: 0.0
cap: 5.0
level: token
