# ODIN: train a reward model whose second head absorbs the length bias
# paper: Chen et al. 2024, arXiv 2402.07319
# checked: the authors' code
# deviation: Lengths are the responses' alone, and correlations are over the optimiser step.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: odin
  - override aggregation: seq_sum_token_mean
  - override /rollout@_global_.rollout: scored_pairs
  - override /reward@_global_.reward: none
