# Online DPO against the starting model's samples, with a push to explore
# paper: Xie et al. 2024, arXiv 2405.21046
# checked: an earlier TRL's code
# deviation: A tie is no pair.
# suggests: batch.samples=2 algo/correction=none rollout=against_start
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: xpo
  - override aggregation: seq_sum_token_mean
