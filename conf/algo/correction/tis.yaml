# Truncated importance sampling: each token's trainer-to-sampler ratio, capped
_target_: components.losses.corrections.Truncated
cap: 2.0
level: token
