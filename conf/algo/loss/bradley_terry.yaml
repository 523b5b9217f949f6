# Trains a reward model
_target_: components.losses.reward_models.BradleyTerry
margin: 0.0
smoothing: 0.0
centring: 0.0
