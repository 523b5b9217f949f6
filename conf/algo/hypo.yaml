# DPO on given pairs, with a KL term from fresh samples (formula not confirmed)
# paper: Song et al. 2024, arXiv 2406.01462
# checked: the abstract only: the estimator and the numbers are not confirmed
# suggests: batch.samples=2 algo/correction=none rollout=pairs_and_samples reward=none
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: hypo
  - override aggregation: seq_sum_token_mean
