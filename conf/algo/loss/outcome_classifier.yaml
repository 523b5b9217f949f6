# For one of `models`: its head's mean output predicts success
_target_: components.losses.oreal.OutcomeClassifier
