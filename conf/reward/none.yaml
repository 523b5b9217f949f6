# No reward, for training on given responses
_target_: components.rewards.verifiers.NoVerifier
