# The answer's match, against what env=router's calls cost
# paper: Zhang et al. 2025 (Router-R1), arXiv 2506.09033
# checked: the authors' code
defaults:
  - _self_
  - override /data@_global_.data: qa

_target_: components.rewards.router.RouterReward
base: {_from_: reward/qa}
weight: 0.0 # of the cost
window: 1000 # episodes
