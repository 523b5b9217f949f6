# Supervised training on solutions or conversations
# paper: Ouyang et al. 2022, arXiv 2203.02155
# checked: loss and gradient against TRL
# suggests: rollout=demonstrations reward=none
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: sft
  - override aggregation: token_mean
