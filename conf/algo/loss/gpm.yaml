# Trains a preference model, which can hold cycles
_target_: components.losses.reward_models.Gpm
blocks: 1
temperature: 0.1
