# The right True or False on a solution (Critique-Coder)
# paper: Ruan et al. 2025, arXiv 2509.22824
# checked: the authors' code and the paper's text
# deviation: Mixing it with code, and its factor of 0.8 there, are left to reward=mixed and reward=sum.
defaults:
  - _self_
  - override /data@_global_.data: critiques

_target_: components.rewards.verdicts.CritiqueVerdict
