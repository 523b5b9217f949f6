# A bonus for doing better than answering at once (MRT)
# paper: Qu et al. 2025, arXiv 2503.07572
# checked: the authors' later code, not the paper
# deviation: P is the same for a whole group, so an advantage that is centred in groups cancels it.
_suggests_:
  algo/advantage: reward

_target_: components.rollouts.branching.ProgressBonus
alpha: 1.0
endings: 4
boundary: "\n\n"
interruption: "\n\nTime is up. The final answer is" # close any <think> here
ending_tokens: 32
