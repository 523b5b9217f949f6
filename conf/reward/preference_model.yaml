# A response's win rate against its group, by a preference model from algo=gpm: add reward.model.path
defaults:
  - _self_
  - _model@model
  - override /data@_global_.data: writing

_target_: components.rewards.reward_model.PreferenceModel
model: {} # its keys are in reward/_model.yaml
