# SPaR: DPO on a failure and its refinement
# paper: Cheng et al. 2024, arXiv 2412.11605
# checked: the authors' code
# deviation: Both models are updated after each batch, and not in three rounds.
# deviation: The verdict is drawn from the refiner's Yes and No after its critique. The prompts are Baton's.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: dpo
  - override aggregation: seq_sum_token_mean
  - override /rollout@_global_.rollout: spar
  - override /algo/correction@_global_.algo.correction: none

_suggests_:
  batch.samples: 5

loss:
  nll: 0.1
