# Train a value model on the samples, for decoder=vas
# paper: Han et al. 2024, arXiv 2405.06639
# checked: the authors' code
_suggests_:
  models.value.head: 1
  models.value.loss: value_regression
  models.value.aggregation: token_mean

_target_: components.rollouts.value_samples.ValueSamples
lam: 0.95
