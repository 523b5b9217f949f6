# Up to five attempts, told only that the last was wrong (UFO)
# paper: Liu et al. 2025, arXiv 2507.14295
# checked: the authors' code
# deviation: Answers are compared as the verifier reads them, and need no tags. The paper trains it with algo=ppo.
defaults:
  - _self_
  - override /reward@_global_.reward: env

_suggests_:
  sampling.max_tokens: 256

_target_: components.envs.attempts.UnaryFeedback
verifier: {_from_: reward/math}
attempts: 5
discount: 0.5
repetition: 0.5
no_answer: 0.1
retry: That is wrong. Try again.
