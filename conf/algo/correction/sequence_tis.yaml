# The whole response's ratio, capped
_target_: components.losses.corrections.Truncated
cap: 2.0
level: sequence
