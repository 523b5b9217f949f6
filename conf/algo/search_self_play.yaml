# Search self-play: GRPO for the solver, and REINFORCE for the proposer
# paper: Lu et al. 2025, arXiv 2510.18821
# checked: the authors' code
# deviation: The reader's answer has to contain the true one, and the run's reward scores the solver, where the paper has a judge.
# deviation: The question stands in answer tags, and the prompts are Baton's. Valid questions also stay in the training data.
defaults:
  - _base
  - _self_
  - override /rollout@_global_.rollout: search_self_play

_suggests_:
  batch.samples: 5

beta: 0.01
