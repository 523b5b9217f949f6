# Train only the fifth of the tokens with the highest entropy
# paper: Wang et al. 2025, arXiv 2506.01939
# checked: loss and gradient against TRL
# deviation: The quantile is over the optimiser step, where TRL takes it per micro-batch. As in TRL, the denominator counts all tokens.
# deviation: DAPO's dynamic sampling and length penalty are not included.
defaults:
  - _base
  - _self_
  - override token_weights: [top_entropy]
  - override aggregation: token_mean

loss:
  eps_high: 0.28
