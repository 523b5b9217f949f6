# GRPO's advantage, with the earlier turns' rewards on those turns alone
_target_: components.advantages.turns.MtGrpo
lam: 1.0
eps: 1.0e-4
