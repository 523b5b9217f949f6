# No verdict: accuracy and pass@k are not reported
_target_: components.rewards.verifiers.NoVerifier
