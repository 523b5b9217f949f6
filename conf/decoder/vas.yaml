# For `eval`: a value model steers each token (VAS): add models.value.path=RUN/models/value
# paper: Han et al. 2024, arXiv 2405.06639
# checked: the authors' code
# deviation: The value model reads the whole text again for each token, without a KV cache.
defaults:
  - _self_
  - override /engine@_global_.engine: native

_suggests_:
  models.value.head: 1

_target_: components.engines.decoders.ValueAugmented
k: 20
weight: 1.0
