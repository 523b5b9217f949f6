# Only what the environment pays
_target_: components.rewards.verifiers.EnvReward
