# DPO on the better and the worse of the policy's own samples
# paper: Guo et al. 2024, arXiv 2402.04792
# checked: TRL's code
# deviation: A tie is no pair, where TRL gives it to the first sample.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: dpo
  - override aggregation: seq_sum_token_mean
  - override /algo/correction@_global_.algo.correction: none

_suggests_:
  batch.samples: 2
