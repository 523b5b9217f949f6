# IPO: a squared loss on preference pairs, which keeps the log-ratio bounded
# paper: Azar et al. 2023, arXiv 2310.12036
# checked: loss and gradient against TRL
# deviation: As in TRL, log-ratios are means over tokens; algo.loss.per_token=false gives the paper's sums.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: ipo
  - override aggregation: seq_sum_token_mean
  - override /rollout@_global_.rollout: pairs
  - override /reward@_global_.reward: none
