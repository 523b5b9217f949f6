# A consultation with a user whom another model plays: add models.user.path and models.judge.path
# paper: Feng et al. 2025 (DoctorAgent-RL), arXiv 2505.19630
# checked: the authors' code
# deviation: The prompts are Baton's, and are for any subject. Only the answer's tags are required, and no think block.
# deviation: Without a path, the user and the judge are the starting model.
defaults:
  - _self_
  - override /reward@_global_.reward: env
  - override /data@_global_.data: consultations

_suggests_:
  models.user.path: null
  models.judge.path: null
  episode.max_turns: 10

_target_: components.envs.simulated_user.SimulatedUser
min_turns: 2
max_turns: 10
reply_tokens: 64
