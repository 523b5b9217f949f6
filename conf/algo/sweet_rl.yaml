# SWEET-RL: DPO on the actions that a critic with hidden information prefers
# paper: Zhou et al. 2025, arXiv 2503.15478
# checked: the authors' code
# deviation: It runs online: each step samples its own dialogues, where the paper takes one offline set.
# deviation: One random turn of each task is trained in a step.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: dpo
  - override aggregation: seq_sum_token_mean
  - override /rollout@_global_.rollout: sweet_rl
  - override /algo/correction@_global_.algo.correction: none

_suggests_:
  batch.samples: 3

loss:
  nll: 0.01
