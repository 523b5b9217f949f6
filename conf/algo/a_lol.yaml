# A-LoL: offline RL on scored responses, weighted by their advantage over the prompt's value
# paper: Baheti et al. 2023, arXiv 2305.14718
# checked: the authors' code
# deviation: No value model is fitted. The value is the row's `value`, or else a mean of the data's rewards.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: a_lol
  - override aggregation: seq_mean_token_sum
  - override /rollout@_global_.rollout: labelled
  - override /curriculum@_global_.curriculum: priority
  - override /reward@_global_.reward: none

_suggests_:
  rollout.less_value: true
