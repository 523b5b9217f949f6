# The supervised loss; reads no advantage
_target_: components.losses.imitation.Imitation
weight: 1.0
entropy: 0.0
