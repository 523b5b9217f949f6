# Absolute Zero: self-play on code, with a baseline for each kind of task and role
# paper: Zhao et al. 2025, arXiv 2505.03335
# checked: the authors' code
# deviation: Inputs and outputs have to be Python literals, and the prompts are Baton's. An induction task has no hint.
# deviation: The pool begins with generated functions. Proposer and solver each have a mean of their own in the loss.
defaults:
  - _base
  - _self_
  - override advantage: reinforce_pp_by_role
  - override aggregation: token_mean
  - override /rollout@_global_.rollout: absolute_zero

_suggests_:
  batch.samples: 1
  batch.prompts: 12

