# Clipped differences of PRM scores, which cannot be hacked by adding steps
# paper: Gao et al. 2024, arXiv 2410.15115
# checked: third parties' notes; the choice of eta is not confirmed
# deviation: One note weights the outcome by 5, which is weight=0.2 here.
# deviation: Only an estimator by tokens, such as gae or reinforce_pp, sees where the rewards stand. Others see their sum.
defaults:
  - _self_
  - override /reward@_global_.reward: process_reward

prm_clip_delta:
  _target_: components.shapers.prm_clip_delta.PrmClipDelta
  weight: 1.0
  eta: null
