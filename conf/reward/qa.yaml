# A short answer, scored by exact match or F1
defaults:
  - _self_
  - override /data@_global_.data: qa

_target_: components.rewards.qa.QuestionAnswering
metric: match # or f1
