# Generalised advantage estimation, with a critic
_target_: components.advantages.gae.Gae
gamma: 1.0
lam: 1.0
whiten: true
turn_gamma: null # from one turn of a dialogue to the next; null is gamma
turn_lam: null
