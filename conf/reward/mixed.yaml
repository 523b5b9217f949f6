# Scores each row with the reward of its own domain
defaults:
  - _self_
  - override /data@_global_.data: mixed

_target_: components.rewards.mixed.Mixed
column: null # the column that names the domain; null is the category
domains: # any reward, as in reward.domains.NAME=code; null takes one out
  math: {_from_: reward/math}
  qa: {_from_: reward/qa}
  multiple_choice: {_from_: reward/multiple_choice}
