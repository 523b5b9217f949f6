# DPO: direct preference optimisation on preference pairs
# paper: Rafailov et al. 2023, arXiv 2305.18290
# checked: loss and gradient against TRL; OpenRLHF's code for the smoothing
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: dpo
  - override aggregation: seq_sum_token_mean
  - override /rollout@_global_.rollout: pairs
  - override /reward@_global_.reward: none
