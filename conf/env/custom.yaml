# Your own environment: env._target_=my_module.MyEnv
defaults:
  - _self_
  - override /reward@_global_.reward: env

_target_: ???
