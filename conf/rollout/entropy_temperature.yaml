# A temperature that adapts to keep the entropy constant
# paper: Liao et al. 2025, arXiv 2505.18573
# checked: the authors' code
# deviation: H is the mean of -log p of the sampled tokens. T stays within a factor of 4 of sampling.temperature.
_target_: components.rollouts.entropy_temperature.EntropyTemperature
base: {_from_: rollout/group} # any strategy; the paper has rollout.base=rank_budget
final: 0.9
anneal_from: 0.6
