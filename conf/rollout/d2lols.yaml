# Steps of aggrevated, and then of rlgf (RLGF): add models.guide.path
# paper: Chang et al. 2023, arXiv 2306.11816
# checked: the authors' code
# deviation: Without a path the guide is the starting model.
# deviation: The guide's critic has no clipped value loss, and there is no KL term in the reward.
_suggests_:
  models.guide.path: null
  models.guide_critic.head: 1
  models.guide_critic.loss: value_regression
  models.guide_critic.aggregation: token_mean

_target_: components.rollouts.rlgf.Rlgf
variant: d2lols
mix: 0.8 # the chance that a response has both writers
lam: 0.95
switch_step: 20 # the last of aggrevated
