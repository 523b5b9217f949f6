# Each token's ratio, or 0 where it is out of bounds
_target_: components.losses.corrections.Masked
floor: 0.5
cap: 2.0
level: token
