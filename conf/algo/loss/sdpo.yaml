# Distillation from the reference, which is shown a sample that succeeded
_target_: components.losses.self_distillation.Sdpo
share: 1.0 # 1 is the reverse KL, and 0 the forward one
top_k: null # null takes the whole vocabulary
sampled_only: true # estimate the reverse KL from the sampled token alone
feedback: false # also show what the reward says about a failure
cap: 2.0 # on the importance ratio
