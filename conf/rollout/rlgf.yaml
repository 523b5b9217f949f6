# A guide begins some responses, and the policy ends them (RLGF's PPO++): add models.guide.path
# paper: Chang et al. 2023, arXiv 2306.11816
# checked: the authors' code
# deviation: Without a path the guide is the starting model.
_suggests_:
  models.guide.path: null

_target_: components.rollouts.rlgf.Rlgf
variant: ppo_plus
mix: 0.8 # the chance that a response has both writers
