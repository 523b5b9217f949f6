# The data's own solutions or conversations
_target_: components.rollouts.offline.Demonstrations
