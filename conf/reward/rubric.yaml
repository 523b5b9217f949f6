# Points for criteria that a judge finds met: add reward.judge.model
# paper: Zhou et al. 2025, arXiv 2508.16949; Huang et al. 2025, arXiv 2508.12790
# checked: the first paper's text; third parties' notes on the second
# deviation: Of the second paper's options only the veto is built: no formula was found for the others.
defaults:
  - _self_
  - _judge@judge
  - override /data@_global_.data: writing

_target_: components.rewards.judged.Rubric
judge: {} # its keys are in reward/_judge.yaml
criteria: [] # for all rows, beside their own
tiers: 2
