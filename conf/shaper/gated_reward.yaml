# Rewards for single turns count only once the outcome is good enough (G-RA)
# paper: Sun et al. 2025, arXiv 2508.10548
# checked: two third parties' summaries
# deviation: The gate suits outcomes of 0 and 1. The paper's are negative for a missing answer, and its gate is not confirmed.
gated_reward:
  _target_: components.shapers.turns.GatedReward
  gate: 0.5
