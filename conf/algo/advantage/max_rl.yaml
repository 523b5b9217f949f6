# Successes weigh one over the pass rate
_target_: components.advantages.max_rl.MaxRl
