# Train a general preference model on pairs
# paper: Zhang et al. 2024, arXiv 2410.02197
# checked: the authors' code
# deviation: There is no head that weights the blocks by the prompt.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: gpm
  - override aggregation: seq_sum_token_mean
  - override /rollout@_global_.rollout: scored_pairs
  - override /reward@_global_.reward: none
