# Iterative Nash policy optimisation: each batch is a round
# paper: Zhang et al. 2024, arXiv 2407.00617
# checked: a third party's code
# deviation: A round is one batch, not an epoch.
# suggests: batch.samples=2 algo/correction=none batch.updates=2
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: inpo
  - override aggregation: seq_sum_token_mean
