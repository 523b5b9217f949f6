# The DPO loss, with a bonus for exploring away from the starting model's samples
_target_: components.losses.preference.Xpo
beta: 0.1
alpha: 1.0e-5
