# Turn-level REINFORCE with a leave-one-out baseline (Dr. Kernel)
# paper: Liu et al. 2026, arXiv 2602.05885
# checked: the authors' code
defaults:
  - _base
  - _self_
  - override advantage: trloo
  - override aggregation: token_mean
