# A trust region on the change in a token's probability
_target_: components.losses.dppo.Dppo
divergence: tv # or kl
delta_low: 0.15
delta_high: 0.15
cap: 20.0
