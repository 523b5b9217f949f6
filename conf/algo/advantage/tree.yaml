# An advantage for each segment, from the leaves of rollout=entropy_tree (TreeRL)
# deviation: Rewards are centred on the mean of all n leaves. The code leaves each one out, which scales the values by n / (n - 1).
_target_: components.advantages.tree.Tree
