# Each scored pair twice, with a goal in its system prompt
# paper: Zhang et al. 2024, arXiv 2410.08067
# checked: the authors' code
# deviation: The goal's wording is ours. A pair with equal scores is not doubled.
_target_: components.rollouts.offline.RewardAugmented
goal: Give a response of the quality {score} out of 10.
