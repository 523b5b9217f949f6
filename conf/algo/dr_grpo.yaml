# Dr. GRPO: GRPO without its division by the standard deviation and by the length
# paper: Liu et al. 2025, arXiv 2503.20783
# checked: loss and gradient against TRL
defaults:
  - _base
  - _self_
  - override advantage: dr_grpo
  - override aggregation: token_sum_const
