# Train only a discriminator of steps, on the samples of the frozen policy, for decoder=grace
# paper: Khalifa et al. 2023, arXiv 2305.14934
# checked: the authors' code
# deviation: The discriminator is a causal model with a head, trained on each step's samples, where the paper has an encoder and a fixed set.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override /rollout@_global_.rollout: grace

train_policy_from: null
