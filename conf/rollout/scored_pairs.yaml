# The data's own pairs, as a reward model reads them
_target_: components.rollouts.offline.ScoredPairs
