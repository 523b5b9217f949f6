# GDPO: the parts of reward=sum are normalised one by one
# paper: Liu et al. 2026, arXiv 2601.05242
# checked: advantages against TRL
# deviation: What shapers and an environment add counts as one further part.
defaults:
  - _base
  - _self_
  - override advantage: gdpo
  - override aggregation: token_mean
