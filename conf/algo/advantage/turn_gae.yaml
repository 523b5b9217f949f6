# GAE over turns, with a critic
_target_: components.advantages.turns.TurnGae
gamma: 0.9
lam: 0.95
