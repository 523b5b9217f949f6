# Play against a blend of the policy and its start
# paper: Munos et al. 2023, arXiv 2312.00886
# checked: an earlier TRL's code
# deviation: A scalar reward's preference is sigmoid(R - R').
# suggests: batch.samples=2 rollout=against_start rollout.share=0.5 rollout.trained=false
defaults:
  - _base
  - _self_
  - override advantage: preference
  - override loss: nash_md
  - override aggregation: seq_mean_token_sum
