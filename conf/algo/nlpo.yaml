# NLPO: PPO within the likely tokens of an earlier copy of the policy
# paper: Ramamurthy et al. 2022, arXiv 2210.01241
# checked: the authors' code
# deviation: The sampler is always the native engine, since it needs both models' logits.
# deviation: beta is 0.
defaults:
  - _base
  - _self_
  - override advantage: gae
  - override aggregation: token_mean
  - override kl: k1
  - override /rollout@_global_.rollout: nlpo

kl_in: reward
advantage:
  lam: 0.95
