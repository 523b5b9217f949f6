# Responses that are only labelled good or bad
# paper: Ethayarajh et al. 2024, arXiv 2402.01306
# checked: loss and gradient against TRL
# deviation: k is taken over the whole batch before its updates, not over a micro-batch.
# suggests: rollout=labelled reward=none
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: kto
  - override aggregation: seq_mean_token_mean
