# A control that rewards wrong answers
# paper: Shao et al. 2025, arXiv 2506.10947
# checked: the authors' code
_target_: components.rewards.inverted.Inverted
base: {_from_: reward/math} # any reward, as in reward.base=exact
