# ROVER: regress the log-ratio on the value of a uniform policy
# paper: He et al. 2025, arXiv 2509.24981
# checked: the paper's text, and the authors' maths script
# deviation: Rewards are only centred, as in the paper. That script also divides by their deviation, as algo/advantage=grpo does.
# deviation: Responses are sampled from the policy itself.
defaults:
  - _base
  - _self_
  - override advantage: dr_grpo
  - override loss: rover
  - override aggregation: token_mean
