# Trains a preference model, which can hold cycles
_target_: components.losses.scorers.Gpm
blocks: 1
temperature: 0.1
