# A Hugging Face reward model: add reward.model.path
defaults:
  - _self_
  - _model@model
  - override /data@_global_.data: writing

_target_: components.rewards.reward_model.RewardModel
model: {} # its keys are in reward/_model.yaml
label: -1 # the index of the positive class, where the model has several
sigmoid: false
