# The head of one of `models`: add models.reward_model.path
_suggests_:
  models.reward_model.head: 1

_target_: components.rewards.model_head.HeadReward
role: reward_model
