# An environment of the verifiers library, with its own tasks and rewards: add env.taskset=ID env.runtime=docker
defaults:
  - _self_
  - override /reward@_global_.reward: env
  - override /data@_global_.data: verifiers

_suggests_:
  sampling.max_tokens: 1024

_target_: components.envs.agents.verifiers.VerifiersEnv
taskset: null # its id
runtime: null # where verifiers runs its agents: docker or apptainer, or subprocess for no isolation
python: null # an interpreter that has verifiers and the taskset; null is this one
options: {} # further keys of verifiers' [env] block, such as {taskset: {split: train}}
limit_reward: 0.0 # for an episode that a limit has ended
