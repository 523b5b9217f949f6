# (reward - group mean) / group standard deviation
_target_: components.advantages.grpo.Grpo
eps: 1.0e-6
