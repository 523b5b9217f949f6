# reward - mean of the group's other rewards
_target_: components.advantages.rloo.Rloo
