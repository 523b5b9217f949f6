# Train only a Q model of actions, by tree search with the frozen policy, for decoder=step_q
# paper: Zhai et al. 2024, arXiv 2409.09345
# checked: the authors' code
# deviation: Selection is plain UCT, where the code divides a node's mean by its visits again.
# deviation: The policy plays each rollout. The depth is episode.max_turns, and the Q model is updated after each batch of searches.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override /rollout@_global_.rollout: step_q

train_policy_from: null
