# For one of `models`: ArCHer's Q and V heads
_target_: components.losses.values.TurnCritic
gamma: 0.95
