# A process reward model (PRM), which scores each step: add reward.model.path
defaults:
  - _self_
  - _model@model

_suggests_:
  shaper: [prm_clip_delta]

_target_: components.rewards.reward_model.ProcessReward
model: {} # its keys are in reward/_model.yaml
base: {_from_: reward/math} # any reward, as in reward.base=exact
weight: 0.0 # of the steps themselves, beside any shaper
summary: min # min, mean or last
split: "\n" # where a response's steps end
separator: "\n" # what the model expects after each
label: -1 # the index of the positive class
