# reward - group mean
_target_: components.advantages.dr_grpo.DrGrpo
