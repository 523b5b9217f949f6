# VESPO: a gamma-shaped weight for each response in place of a clip
# paper: Shen et al. 2026, arXiv 2602.10693
# checked: loss and gradient against TRL
# deviation: The ratio is to the sampler directly, where TRL truncates each token's factor for the engine.
defaults:
  - _base
  - _self_
  - override loss: vespo
  - override aggregation: token_mean
