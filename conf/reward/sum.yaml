# A weighted sum of rewards, each part logged: by default math plus a little format
_target_: components.rewards.sum.SumReward
weights: # 0 logs a part without training on it
  math: 1.0
  format: 0.1
optional: [] # parts that may return None where they do not apply, as in TRL
parts: # any rewards, as in reward.parts.NAME=code; null leaves one out
  math: {_from_: reward/math}
  format: {_from_: reward/format}
