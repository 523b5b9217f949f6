# The control: 1 or 0 by chance, whatever the response says
_target_: components.rewards.random.RandomReward
probability: 0.5 # of a 1
