# A tree that forks at unlikely tokens, with an advantage for each segment (TreeRL)
# paper: Hou et al. 2025, arXiv 2506.11902
# checked: the authors' code
# deviation: It forks once. The damping is the paper's; the code damps the values before it takes their differences.
# deviation: Rewards are centred on the mean of all n leaves. The code leaves each one out, which scales the values by n / (n - 1).
_suggests_:
  algo/advantage: tree

_target_: components.rollouts.branching.EntropyTree
chain_share: 0.375
forks: 2
continuations: 2
