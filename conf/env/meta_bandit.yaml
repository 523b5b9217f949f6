# A five-armed bandit, explored within one episode
# paper: Chen et al. 2025, arXiv 2509.24923
# checked: a third party's note only; the arms' distribution and the cost of an invalid reply are not confirmed
# deviation: There are 8 pulls, not 50, and earlier turns stay in the context. For the paper's training add algo=ppo algo.advantage.turn_gamma=0.95 algo.advantage.turn_lam=0.95.
defaults:
  - _self_
  - override /reward@_global_.reward: env
  - override /data@_global_.data: rounds

_suggests_:
  episode.max_turns: 1000
  episode.max_turn_tokens: 8
  sampling.max_tokens: 64

_target_: components.envs.bandit.MetaBandit
arms: 5
pulls: 8
pays: strategic # or original, or algorithmic
exploration: 0.5
invalid: -0.5
