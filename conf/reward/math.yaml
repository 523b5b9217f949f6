# 1 when the final answer equals the reference, as mathematics
_target_: components.rewards.math.MathReward
timeout: 5.0
