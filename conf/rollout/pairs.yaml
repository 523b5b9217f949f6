# The data's own chosen and rejected responses
_target_: components.rollouts.offline.Pairs
