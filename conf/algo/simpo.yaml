# SimPO: preference pairs ranked by mean log-probability, without a reference model
# paper: Meng et al. 2024, arXiv 2405.14734
# checked: loss and gradient against TRL
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: simpo
  - override aggregation: seq_sum_token_mean
  - override /rollout@_global_.rollout: pairs
  - override /reward@_global_.reward: none
