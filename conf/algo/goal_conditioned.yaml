# Train a reward model whose hidden states are goal-conditioned
# paper: Nath et al. 2024, arXiv 2407.13887
# checked: the authors' code
# deviation: Only the training is built, and not the dropping of samples by their cosine to a goal.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: goal_conditioned
  - override aggregation: seq_sum_token_mean
  - override /rollout@_global_.rollout: scored_pairs
  - override /reward@_global_.reward: none
