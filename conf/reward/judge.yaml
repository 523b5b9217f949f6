# A language model's grade: add reward.judge.model
defaults:
  - _self_
  - _judge@judge
  - override /data@_global_.data: writing

_target_: components.rewards.judged.JudgeReward
judge: {} # its keys are in reward/_judge.yaml
instructions: Grade how well the response does what the prompt asks.
tiers: 5
