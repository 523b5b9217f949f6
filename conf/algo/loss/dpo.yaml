# The DPO loss, on each group's best and worst
_target_: components.losses.preference.Dpo
beta: 0.1
smoothing: 0.0
nll: 0.0
per_token: false
