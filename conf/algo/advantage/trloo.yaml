# Leave-one-out for each turn
_target_: components.advantages.turns.Trloo
gamma: 1.0
