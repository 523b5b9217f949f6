# Distillation from the reference, which is shown the row's solution
_target_: components.losses.self_distillation.Sdft
share: 0.5 # 1 is the reverse KL, and 0 the forward one
top_k: 100 # null takes the whole vocabulary
sampled_only: false # true estimates the reverse KL from the sampled token alone
cap: 2.0 # on the importance ratio
