# How much the reasoning raises the reference's probability (RLPR)
# paper: Yu et al. 2025, arXiv 2506.18254
# checked: the authors' code; third parties for P0
# deviation: P0 is that of the current policy, not a cached one.
# deviation: No think block is required, as in the authors' R1_nothink mode. Their default mode requires exactly one.
defaults:
  - _self_
  - override /data@_global_.data: tagged_sums
  - override /filter@_global_.filter: [reward_std_filter]

_target_: components.rewards.reference_probability.ReferenceProbability
format_weight: 0.1
no_reasoning: "<think> </think>"
