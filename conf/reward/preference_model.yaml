# A response's chance against its group, by a model of algo=gpm: add reward.model.path
# suggests: data=writing
_target_: components.rewards.reward_model.PreferenceModel
model: {_from_: reward/_model}
