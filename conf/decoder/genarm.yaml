# For `eval`: an autoregressive reward model's log-probabilities are added (GenARM): add models.reward_model.path
# paper: Xu et al. 2024, arXiv 2410.08193
# checked: the authors' code
defaults:
  - _self_
  - override /engine@_global_.engine: native

_suggests_:
  models.reward_model.path: null

_target_: components.engines.decoders.GenArm
weight: 1.0
