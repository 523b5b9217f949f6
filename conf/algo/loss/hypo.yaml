# The DPO loss, with a KL term from fresh samples (formula not confirmed)
_target_: components.losses.preference.Hypo
beta: 0.1
weight: 1.0e-3
