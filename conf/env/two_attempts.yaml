# An answer and its revision, with a bonus for correcting oneself; recipe=score has SCoRe's two stages
# suggests: reward=env sampling.max_tokens=256
_target_: components.envs.attempts.TwoAttempts
verifier: {_from_: reward/math}
first: 1.0
progress: 10.0
revise: There may be a mistake above. Check it, and give your final answer.
