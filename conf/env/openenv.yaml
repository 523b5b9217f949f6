# An OpenEnv environment on its own server: add env.url=http://localhost:8000
defaults:
  - _self_
  - override /reward@_global_.reward: env
  - override /data@_global_.data: rounds

_suggests_:
  sampling.max_tokens: 256

_target_: components.envs.openenv_adapter.OpenEnvAdapter
url: null
instructions: "" # text that comes before the first observation
observation: null # the one field of an observation to show; null shows all as JSON
arguments: {} # for reset, besides the seed
