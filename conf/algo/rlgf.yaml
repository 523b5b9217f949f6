# RLGF's PPO++: PPO from states that a guide has reached
# paper: Chang et al. 2023, arXiv 2306.11816
# checked: the authors' code
# deviation: There is no KL term. rollout=aggrevated, lols and d2lols give the other variants.
defaults:
  - _base
  - _self_
  - override advantage: gae
  - override aggregation: token_mean
  - override /rollout@_global_.rollout: rlgf

advantage:
  lam: 0.95
