# XPO: online DPO against the starting model's samples, with an exploration bonus
# paper: Xie et al. 2024, arXiv 2405.21046
# checked: an earlier TRL's code
# deviation: A tie is no pair.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: xpo
  - override aggregation: seq_sum_token_mean
  - override /algo/correction@_global_.algo.correction: none
  - override /rollout@_global_.rollout: against_start

_suggests_:
  batch.samples: 2
