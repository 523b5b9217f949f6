# An answer and its revision, with a bonus for correcting oneself; recipe=score has SCoRe's two stages
defaults:
  - _self_
  - override /reward@_global_.reward: env

_suggests_:
  sampling.max_tokens: 256

_target_: components.envs.attempts.TwoAttempts
verifier: {_from_: reward/math}
first: 1.0
progress: 10.0
revise: There may be a mistake above. Check it, and give your final answer.
