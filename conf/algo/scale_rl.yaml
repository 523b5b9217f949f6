# ScaleRL: CISPO with the ratio to the sampler, batch-level normalisation, a mean per prompt, and no resampling of solved tasks
# paper: Khatri et al. 2025, arXiv 2510.13786
# checked: the paper's text
# deviation: It is synchronous; rollout=async rollout.max_staleness=8 gives the lag of the paper.
# deviation: The head multiplies in the compute precision, not in float32, and overlong thinking is cut off, not closed with a phrase.
# deviation: The paper finds caps of 4 to 8 alike; 5 is TRL's.
defaults:
  - _base
  - /filter@filters: [dynamic_sampling]
  - _self_
  - override advantage: scale_rl
  - override loss: cispo
  - override aggregation: prompt_mean
  - override /curriculum@_global_.curriculum: no_positive_resampling

loss:
  against: sampler
filters:
  dynamic_sampling:
    max_rounds: 1
