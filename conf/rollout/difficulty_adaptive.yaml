# More samples where few succeed (DARS)
# paper: Yang et al. 2025, arXiv 2508.13755
# checked: the authors' code
_target_: components.rollouts.difficulty_adaptive.DifficultyAdaptive
max_factor: 4.0
hardness_weighted: false
scaled: true # for advantages that are divided by their deviation
