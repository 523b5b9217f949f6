# Lite PPO: a group mean, the batch's standard deviation, and a token-level loss
# paper: Liu et al. 2025, arXiv 2508.08221
# checked: loss and gradient against TRL
defaults:
  - _base
  - _self_
  - override advantage: lite_ppo
  - override aggregation: token_mean
