# Train an autoregressive reward model on pairs, for decoder=genarm
# paper: Xu et al. 2024, arXiv 2410.08193
# checked: the authors' code
defaults:
  - _base
  - _self_
  - override loss: genarm
  - override advantage: reward
  - override aggregation: seq_sum_token_mean
  - override /rollout@_global_.rollout: pairs
  - override /reward@_global_.reward: none
