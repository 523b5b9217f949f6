# The reward to go, whitened within each role
_target_: components.advantages.reinforce_pp.ReinforcePpByRole
gamma: 1.0
