# A pair loss on the responses' log-probabilities, without a reference
_target_: components.losses.preference.AutoregressiveReward
beta: 0.05
