# VERL: advantages are shaped by the effective rank of the hidden states
# paper: Huang et al. 2025, arXiv 2509.23808
# checked: the authors' code
# deviation: The bonus is on every token, where the released code puts it on the last.
# deviation: The states are those from which the response's tokens were predicted, so they begin one token earlier.
defaults:
  - _base
  - _self_
  - override modifiers: [effective_rank]
