# ORPO: supervised training and preference in one loss, without a reference model
# paper: Hong et al. 2024, arXiv 2403.07691
# checked: the odds-ratio term and its gradient against TRL
# deviation: The supervised term is each chosen response's mean. TRL's also trains the prompt, and is a mean over the batch's tokens.
defaults:
  - _base
  - _self_
  - override loss: orpo
  - override advantage: reward
  - override aggregation: seq_sum_token_mean
  - override /rollout@_global_.rollout: pairs
  - override /reward@_global_.reward: none
