# GRPO for dialogues, with a turn's reward credited to that turn
# paper: Zeng et al. 2025, arXiv 2505.11821
# checked: the authors' code
# deviation: The paper has two turns. With more, all but the last count as its first.
defaults:
  - _base
  - _self_
  - override advantage: mt_grpo
