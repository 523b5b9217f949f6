# The policy critiques a frozen actor's answer; recipe=critique_rl has both stages
# paper: Xi et al. 2025, arXiv 2510.24320
# checked: the authors' code
# deviation: The actor's answer is sampled anew for each group, and not stored. The prompts are Baton's.
defaults:
  - _self_
  - override /reward@_global_.reward: env

_suggests_:
  models.actor.path: null
  sampling.max_tokens: 128

_target_: components.envs.critique.CritiqueGame
verifier: {_from_: reward/math}
revises: false # true is the second stage
verdict: 0.2
actor_tokens: 256
