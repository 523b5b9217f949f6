# KTO: train on responses that are only labelled good or bad
# paper: Ethayarajh et al. 2024, arXiv 2402.01306
# checked: loss and gradient against TRL
# deviation: k is taken over the whole batch before its updates, not over a micro-batch.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: kto
  - override aggregation: seq_mean_token_mean
  - override /rollout@_global_.rollout: labelled
  - override /reward@_global_.reward: none
