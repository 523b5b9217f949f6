# OREO: offline RL of a policy and a critic on labelled responses
# paper: Wang et al. 2024, arXiv 2412.16145
# checked: the authors' code
# deviation: Both are updated from one pass, not in turn.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: oreo
  - override aggregation: seq_mean_token_mean
  - override /rollout@_global_.rollout: labelled
  - override /reward@_global_.reward: none
