# A text environment with Gymnasium's interface: add env.id=NAME, or env.make._target_=my_module.make
defaults:
  - _self_
  - override /reward@_global_.reward: env
  - override /data@_global_.data: rounds

_target_: components.envs.gym_adapter.GymAdapter
id: null # for gymnasium.make
make: null
arguments: {}
instructions: "" # text that comes before the first observation
