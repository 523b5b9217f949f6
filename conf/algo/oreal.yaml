# OREAL: one success and one failure of each group, with tokens weighted by a second model
# paper: Lyu et al. 2025, arXiv 2502.06781
# checked: the authors' code
defaults:
  - _base
  - /filter@filters: [one_of_each]
  - _self_
  - override advantage: signed_rloo
  - override loss: oreal
  - override aggregation: token_mean

_suggests_:
  batch.samples: 16
  models.token_model.head: 1
  models.token_model.loss: outcome_classifier

beta: 0.01
train_policy_from: 11
