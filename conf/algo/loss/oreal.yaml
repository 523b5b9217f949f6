# OREAL's loss, weighted by a second model's chance of success at each token
_suggests_:
  models.token_model.head: 1
  models.token_model.loss: outcome_classifier

_target_: components.losses.oreal.Oreal
negative: 0.5
