# An edit that resembles the true patch (SWE-RL)
# paper: Wei et al. 2025, arXiv 2502.18449
# checked: the authors' code
# deviation: The edits need no fence, solution tags or thinking.
defaults:
  - _self_
  - override /data@_global_.data: patches

_target_: components.rewards.patch_similarity.PatchSimilarity
