# SwS: GRPO on groups of middling difficulty, with problems written for its weaknesses
# paper: Liang et al. 2025, arXiv 2506.08989
# checked: the authors' code; the rule for weak tasks and the band of difficulty are not confirmed
# deviation: Problems are written within the run, a few each step, and not between two runs. Answers are numbers or formulas.
# deviation: Each cosine is added to its own concept, where the code adds them in sorted order. The prompts are Baton's.
# deviation: data.limit=64 makes tasks come again in a short run. Raise it for a long one.
defaults:
  - _base
  - /filter@filters: [difficulty_band]
  - _self_
  - override /rollout@_global_.rollout: sws

_suggests_:
  data.limit: 64

filters:
  difficulty_band:
    low: 0.125
    high: 0.875
    max_rounds: 1
