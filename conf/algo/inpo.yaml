# Iterative Nash policy optimisation: each batch is a round
# paper: Zhang et al. 2024, arXiv 2407.00617
# checked: a third party's code
# deviation: A round is one batch, not an epoch.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: inpo
  - override aggregation: seq_sum_token_mean
  - override /algo/correction@_global_.algo.correction: none

_suggests_:
  batch.samples: 2
  batch.updates: 2
