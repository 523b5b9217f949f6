# Supervised fine-tuning (SFT) on solutions or conversations
# paper: Ouyang et al. 2022, arXiv 2203.02155
# checked: loss and gradient against TRL
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: sft
  - override aggregation: token_mean
  - override /rollout@_global_.rollout: demonstrations
  - override /reward@_global_.reward: none
