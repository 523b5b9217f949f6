# RLOO (Ahmadian et al. 2024): each reward against the mean of the group's others
defaults:
  - _base
  - advantage: rloo
  - loss: ppo_clip
  - aggregation: seq_mean_token_sum
  - kl: k2
  - reference: frozen
  - correction: auto
  - _self_
