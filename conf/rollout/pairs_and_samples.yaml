# The data's own pairs, beside fresh samples
_target_: components.rollouts.offline.PairsAndSamples
