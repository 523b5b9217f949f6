# Likelihood by positive advantage and a clipped ratio to the reference
_target_: components.losses.a_lol.ALol
clip: 0.9
