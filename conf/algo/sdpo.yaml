# SDPO: distillation from a moving average of the policy that has seen a success
# paper: Hübotter et al. 2026, arXiv 2601.20802
# checked: loss and gradient against TRL
# deviation: The settings are TRL's, and the teacher's prompt is reworded.
# deviation: A success is a reward above 0.5, where TRL asks for 1.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: sdpo
  - override reference: moving_average

reference:
  share: 0.05
