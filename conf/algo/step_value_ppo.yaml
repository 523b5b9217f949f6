# PPO with one value for each turn (VL-DAC)
# paper: Bredis et al. 2025, arXiv 2508.04280
# checked: the authors' code
# deviation: Losses are averaged over an episode's tokens, not turn by turn. The value head is linear.
defaults:
  - _base
  - _self_
  - override advantage: turn_gae
  - override critic: value_head

beta: 0.04
loss:
  eps_low: 0.1
  eps_high: 0.1
critic:
  share: 1.0
  detached: true
  warmup: 2
value_loss:
  eps: 1.0e+6
