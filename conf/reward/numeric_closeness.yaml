# A number near the right one
# paper: Wu et al. 2025, arXiv 2507.10532
# checked: the paper's text
defaults:
  - _self_
  - override /data@_global_.data: random_calculation

_target_: components.rewards.numeric_closeness.NumericCloseness
tolerance: 1.0e-4 # for `correct` alone
