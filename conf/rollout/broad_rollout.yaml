# Very large groups, with the learning rate scaled (BroRL)
# paper: Hu et al. 2025, arXiv 2510.01180
# checked: the paper's text
defaults:
  - _self_
  - override /filter@_global_.filter: [dynamic_sampling]

_target_: components.rollouts.broad.BroadRollout
samples_factor: 32
prompts_factor: 0.25
from_step: 1
