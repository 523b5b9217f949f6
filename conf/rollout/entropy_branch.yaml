# Fork dialogues after observations, more often where the model has grown unsure (ARPO)
# paper: Dong et al. 2025, arXiv 2507.19849
# checked: the authors' code
# deviation: A fork plays its parent's actions again in a new environment.
_target_: components.rollouts.entropy_branch.EntropyBranch
share: 0.5
base_chance: 0.5
weight: 0.2
k: 10
tokens: 20
