# SDFT: on-policy distillation from the starting model with a solution in its prompt
# paper: Shenfeld et al. 2026, arXiv 2601.19897
# checked: loss and gradient against TRL
# deviation: The settings are TRL's, whose teacher is frozen. algo/reference=moving_average makes it follow the policy.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: sdft
