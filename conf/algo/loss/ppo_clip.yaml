# PPO's clipped probability ratio
_target_: components.losses.ppo_clip.PpoClip
eps_low: 0.2
eps_high: 0.2
dual_clip: null # caps the ratio where the advantage is negative; verl uses 3
