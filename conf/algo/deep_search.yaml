# DeepSearch: tree search within training, with a score for each node
# paper: Wu et al. 2025, arXiv 2509.25454
# checked: the authors' code
# deviation: A task is cached by the pass rate of the responses that its search finished, and not by an evaluation between rounds.
# deviation: The descent takes the first new child, since all are tied under UCT.
defaults:
  - _base
  - /shaper@shapers: [overlong_penalty]
  - _self_
  - override advantage: node_scores
  - override aggregation: token_mean
  - override /rollout@_global_.rollout: deep_search

loss:
  eps_high: 0.28
