# A smooth weight on the whole response's ratio
_target_: components.losses.vespo.Vespo
k_positive: 2.0
lam_positive: 3.0
k_negative: 3.0
lam_negative: 2.0
