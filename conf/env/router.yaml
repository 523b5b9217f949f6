# Questions answered by asking other models, each with a price: add models.small.path and models.large.path
# paper: Zhang et al. 2025 (Router-R1), arXiv 2506.09033
# checked: the authors' code
# deviation: The models run locally and answer greedily, and the prompt is Baton's.
defaults:
  - _self_
  - override /reward@_global_.reward: router

_suggests_:
  models.small.path: null
  models.large.path: null
  episode.max_turns: 5

_target_: components.envs.router.Router
prices: {small: 0.1, large: 0.9} # for each token of a reply, by a name under `models`; null takes one out
max_calls: 4
reply_tokens: 600
