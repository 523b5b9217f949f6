# A weighted sum of rewards, each part logged: by default math plus a little format
_target_: components.rewards.sum.SumReward
weights: # 0 logs a part without training on it
  math: 1.0
  format: 0.1
parts: # null leaves a part out
  math:
    _target_: components.rewards.math.MathReward
    accept: any
    allow_unevaluated: false
    timeout: 5.0
    workers: 2
    memory_mb: 2048
  format:
    _target_: components.rewards.format.FormatReward
    preset: boxed
    pattern: null
