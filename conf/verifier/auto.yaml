# The reward's own verdict where it gives one; otherwise math or exact, as the reference reads
_target_: components.rewards.verifiers.AutoVerifier
timeout: 5.0 # seconds for one symbolic comparison
