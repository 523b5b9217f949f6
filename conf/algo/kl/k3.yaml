# GRPO's estimate: unbiased and never negative
_target_: components.regularisers.kl.K3
cap: null # the most for one token; 10 gives verl's low_var_kl
