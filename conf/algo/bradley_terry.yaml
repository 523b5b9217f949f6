# Train a reward model on pairs
# paper: Ouyang et al. 2022, arXiv 2203.02155
# checked: loss and gradient against TRL; no source was found for the smoothing
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: bradley_terry
  - override aggregation: seq_sum_token_mean
  - override /rollout@_global_.rollout: scored_pairs
  - override /reward@_global_.reward: none
