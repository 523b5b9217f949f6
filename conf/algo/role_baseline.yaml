# REINFORCE for self-play, with a baseline for each role (SPIRAL)
# paper: Liu et al. 2025, arXiv 2506.24119
# checked: the authors' code
defaults:
  - _base
  - _self_
  - override advantage: role_baseline
  - override aggregation: seq_mean_token_sum
