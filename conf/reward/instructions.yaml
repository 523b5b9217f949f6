# Instructions that a program can check
defaults:
  - _self_
  - override /data@_global_.data: writing

_target_: components.rewards.instructions.Instructions
all_or_nothing: false
