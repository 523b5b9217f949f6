# The centred reward, with successes amplified
_target_: components.advantages.amplified.Amplified
factor: 3.0
