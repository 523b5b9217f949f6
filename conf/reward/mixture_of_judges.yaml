# A reward model against a baseline, under constraints (after CGPO): add reward.base.model.path
# paper: Xu et al. 2024, arXiv 2409.20370
# checked: the paper's text
# deviation: The paper also multiplies by max(0, 1 - KL / a limit). Here algo.beta holds the policy near its start instead.
defaults:
  - _self_
  - override /data@_global_.data: writing

_target_: components.rewards.mixture_of_judges.MixtureOfJudges
base: {_from_: reward/reward_model}
constraints: # any rewards, as in reward.constraints.safe=judge
  instructions: {_from_: reward/instructions}
