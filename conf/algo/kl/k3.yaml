# GRPO's estimate: unbiased and never negative
_target_: components.regularisers.kl.K3
