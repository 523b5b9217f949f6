# Dr. GRPO (Liu et al. 2025): GRPO without its division by the spread and by the length
defaults:
  - _base
  - advantage: dr_grpo
  - loss: ppo_clip
  - aggregation: token_sum_const
  - kl: k3
  - reference: frozen
  - correction: auto
  - _self_
