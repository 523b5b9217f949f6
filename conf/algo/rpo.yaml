# RPO: DPO with a supervised term on the chosen response
# paper: Liu et al. 2024, arXiv 2405.16436
# checked: loss and gradient against TRL where the chosen responses are of one length
# deviation: The supervised term is a mean over pairs of each one's mean. TRL's is over a micro-batch's tokens.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: dpo
  - override aggregation: seq_sum_token_mean
  - override /rollout@_global_.rollout: pairs
  - override /reward@_global_.reward: none

loss:
  beta: 0.01
  nll: 0.005
