# PPO's clip, with a bounded gradient for clipped tokens
_target_: components.losses.gppo.Gppo
eps_low: 0.2
eps_high: 0.28
beta_low: 1.0
beta_high: 1.0
dual_clip: 10.0
