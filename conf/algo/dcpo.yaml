# DCPO: clip bounds by token probability, and advantages smoothed over visits
# paper: Yang et al. 2025, arXiv 2509.02333
# checked: the paper's text and the authors' code
# deviation: The authors' sources disagree on the aggregation. This is the paper's.
# deviation: eps_low and eps_high are the paper's 0.16 and 0.2. One of the authors' scripts has 0.2 and 0.28.
defaults:
  - _base
  - _self_
  - override advantage: dcpo
  - override loss: dcpo
  - override aggregation: seq_sum_token_mean
