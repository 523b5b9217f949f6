# On-policy distillation: match a teacher at every token of the policy's own samples: add algo.teacher.path
# paper: Agarwal et al. 2023, arXiv 2306.13649
# checked: loss and gradient against TRL
# deviation: All samples are the policy's. Its divergence is the reverse KL; algo.loss.share=0.5 gives the paper's default.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: distillation
  - override aggregation: token_mean
