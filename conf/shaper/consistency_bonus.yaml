# A bonus for right answers that follow from their reasoning (GRPO-CARE)
# paper: Chen et al. 2025, arXiv 2506.16141
# checked: the authors' code
# deviation: The moving average is the algorithm's reference, so a KL term would share it.
_suggests_:
  algo/reference: moving_average
  algo.reference.share: 0.005
  algo.reference.every: 10

consistency_bonus:
  _target_: components.shapers.consistency.ConsistencyBonus
  weight: 0.5
  cap: 0.95
  margin: 0.01
