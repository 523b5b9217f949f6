# Python that passes its tests, run in a sandbox
defaults:
  - _self_
  - _sandbox@sandbox
  - override /data@_global_.data: code

_target_: components.rewards.code.CodeReward
all_or_nothing: false # false gives the share of tests passed
sandbox: {} # its keys are in reward/_sandbox.yaml
