# One-shot critique fine-tuning: supervised training on critiques of one problem
# paper: Wang et al. 2025, arXiv 2506.03295
# checked: the authors' code
# deviation: The solutions are the policy's and the critiques one teacher's, where the paper has several models for each.
# deviation: A critique is kept only if its verdict is the verifier's. The prompts are Baton's.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: sft
  - override aggregation: token_mean
  - override /rollout@_global_.rollout: one_shot_cft

_suggests_:
  optim.schedule: cosine

