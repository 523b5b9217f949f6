# The divergence to a teacher, over the vocabulary; reads no advantage
_target_: components.losses.distillation.Distillation
share: 1.0 # 1 is the reverse KL, 0 the forward one, and between lies a Jensen-Shannon divergence
