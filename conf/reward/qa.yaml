# A short answer, by match or F1
defaults:
  - _self_
  - override /data@_global_.data: qa

_target_: components.rewards.qa.QuestionAnswering
metric: match # or f1
