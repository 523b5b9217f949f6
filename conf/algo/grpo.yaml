# GRPO (Shao et al. 2024): rewards standardised within the group, clipped ratios, a mean per response
defaults:
  - _base
  - advantage: grpo
  - loss: ppo_clip
  - aggregation: seq_mean_token_mean
  - kl: k3
  - reference: frozen
  - correction: auto
  - _self_
