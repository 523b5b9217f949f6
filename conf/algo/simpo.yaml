# Given pairs by mean log-probability, without a reference
# paper: Meng et al. 2024, arXiv 2405.14734
# checked: loss and gradient against TRL
# suggests: rollout=pairs reward=none
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: simpo
  - override aggregation: seq_sum_token_mean
