# Train only a value model, on the samples of the frozen policy, for decoder=vas
# paper: Han et al. 2024, arXiv 2405.06639
# checked: the authors' code
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override /rollout@_global_.rollout: vas

train_policy_from: null
