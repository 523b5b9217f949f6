# Monte Carlo tree search over pieces of a response (DeepSearch)
# paper: Wu et al. 2025, arXiv 2509.25454
# checked: the authors' code
# deviation: A task is cached by the pass rate of the responses that its search finished, and not by an evaluation between rounds.
# deviation: The descent takes the first new child, since all are tied under UCT.
_suggests_:
  algo/advantage: node_scores

_target_: components.rollouts.deep_search.DeepSearch
node_tokens: 256
width: 8
uncertainty: 0.0 # the weight of a node's mean -lp in choosing where to go on; the authors' option is 0.4
cache_below: 0.25 # a pass rate; 0 keeps nothing
