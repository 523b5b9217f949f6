# For `eval`: the best of n samples, by a reward model: add decoder.reward.model.path
_target_: components.search.best_of_n.BestOfN
reward: {_from_: reward/reward_model}
n: 8
