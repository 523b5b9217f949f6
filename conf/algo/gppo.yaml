# GPPO: clipped tokens keep a bounded gradient
# paper: Su et al. 2025, arXiv 2508.07629
# checked: the authors' loss, and the clip bounds of their maths script
# deviation: There is no added supervised loss on the successes.
# deviation: Their script also drops groups with equal rewards, as filter=[dynamic_sampling] does.
defaults:
  - _base
  - _self_
  - override loss: gppo
  - override aggregation: token_mean
