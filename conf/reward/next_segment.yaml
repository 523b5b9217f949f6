# A text's next sentence, as a judge sees it (RLPT): add reward.judge.model
# paper: Li et al. 2025, arXiv 2509.19249
# checked: the paper's text
# deviation: Sentences in the middle are a share of the tasks, not a weight.
defaults:
  - _self_
  - _judge@judge
  - override /data@_global_.data: segments

_target_: components.rewards.judged.NextSegment
judge: {} # its keys are in reward/_judge.yaml
