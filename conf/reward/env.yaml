# Only the environment's own rewards
_target_: components.rewards.verifiers.EnvReward
