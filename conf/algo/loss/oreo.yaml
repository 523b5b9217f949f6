# Soft Bellman consistency between the policy and a critic
_target_: components.losses.oreo.Oreo
beta: 0.03
alpha: 0.01
