# HyPO: DPO on preference pairs, with a KL term from fresh samples (formula not confirmed)
# paper: Song et al. 2024, arXiv 2406.01462
# checked: the abstract only: the estimator and the numbers are not confirmed
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: hypo
  - override aggregation: seq_sum_token_mean
  - override /algo/correction@_global_.algo.correction: none
  - override /rollout@_global_.rollout: pairs_and_samples
  - override /reward@_global_.reward: none

_suggests_:
  batch.samples: 2
