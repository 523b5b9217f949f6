# Reflect on an attempt, retry from where it went wrong, and amplify what worked (R³L)
# paper: Shi et al. 2026, arXiv 2601.03715
# checked: the authors' code
# deviation: The loss lacks their constant factor of 1/2.
defaults:
  - _base
  - _self_
  - override advantage: amplified
  - override loss: reinforce
  - override aggregation: token_mean
  - override /rollout@_global_.rollout: reflect_retry
