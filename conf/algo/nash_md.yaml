# Nash-MD: play against a mixture of the policy and the starting model
# paper: Munos et al. 2023, arXiv 2312.00886
# checked: an earlier TRL's code
# deviation: A scalar reward's preference is sigmoid(R - R').
defaults:
  - _base
  - _self_
  - override advantage: preference
  - override loss: nash_md
  - override aggregation: seq_mean_token_sum
  - override /rollout@_global_.rollout: against_start

_suggests_:
  batch.samples: 2
  rollout.share: 0.5
  rollout.trained: false
