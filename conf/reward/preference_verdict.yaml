# 1 for naming the better of two responses (RM-R1)
# paper: Chen et al. 2025, arXiv 2505.02387
# checked: the authors' code
# deviation: The verdict needs no answer tags around it.
defaults:
  - _self_
  - override /data@_global_.data: comparisons

_target_: components.rewards.verdicts.PreferenceVerdict
