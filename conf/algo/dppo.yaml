# DPPO with the binary total variation as its trust region
# paper: Qi et al. 2026, arXiv 2602.04879
# checked: verl's code
# deviation: Only the binary divergences are built, not the top-k ones.
# deviation: Advantages are scaled by the group's standard deviation, as in grpo.
defaults:
  - _base
  - _self_
  - override loss: dppo
  - override aggregation: token_mean
