# An image's class, after thinking (CLS-RL)
# paper: Li et al. 2025, arXiv 2503.16188
# checked: the authors' code
# deviation: Several different answers earn nothing. For the variant without thinking, use reward=exact reward.read=whole.
defaults:
  - _self_
  - override /data@_global_.data: shape_classes

_target_: components.rewards.think_answer.ClassLabel
