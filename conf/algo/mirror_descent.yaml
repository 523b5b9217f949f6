# Kimi k1.5's online mirror descent
# paper: Kimi Team 2025, arXiv 2501.12599
# checked: the paper's text
# deviation: The paper gives no tau; 0.1 is Baton's.
# deviation: The paper's length reward and its sampling of prompts are no part of it.
defaults:
  - _base
  - _self_
  - override advantage: dr_grpo
  - override loss: mirror_descent

restarts_optimiser: true
