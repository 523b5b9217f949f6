# A right answer and a calibrated confidence (RLCR)
# paper: Damani et al. 2025, arXiv 2507.16806
# checked: the authors' code
# deviation: The format asks only for the answer and confidence tags, not for thinking and an analysis.
defaults:
  - _self_
  - override /data@_global_.data: confidence_sums

_suggests_:
  algo/advantage: dr_grpo

_target_: components.rewards.brier.Brier
base: {_from_: reward/math} # any reward, as in reward.base=exact
