# Train a discriminator of steps on wrong samples and the rows' solutions, for decoder=grace
# paper: Khalifa et al. 2023, arXiv 2305.14934
# checked: the authors' code
# deviation: The discriminator is a causal model with a head, trained on each step's samples, where the paper has an encoder and a fixed set.
defaults:
  - /reward/_model@embedder
  - _self_

_suggests_:
  models.discriminator.head: 1
  models.discriminator.loss: pair_hinge
  models.discriminator.aggregation: seq_sum_token_mean

_target_: components.rollouts.grace.GraceSamples
embedder: {path: sentence-transformers/all-MiniLM-L6-v2} # its keys are in reward/_model.yaml
delimiter: "\n" # between steps
