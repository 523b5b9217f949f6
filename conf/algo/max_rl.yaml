# MaxRL: advantages are divided by the pass rate, not by its deviation
# paper: Tajwar et al. 2026, arXiv 2602.02710
# checked: prime-rl's code
# deviation: It reads only whether each episode succeeded, where prime-rl takes any reward that is not negative.
defaults:
  - _base
  - _self_
  - override advantage: max_rl
  - override aggregation: token_mean
