# The reward less a moving average for each player's role
_target_: components.advantages.role_baseline.RoleBaseline
decay: 0.95
