# For `eval`: add what RL changed in a small model to a large one (RAST): add decoder.trained_path and base_path
# paper: Ouyang et al. 2025, arXiv 2506.15710
# checked: the authors' code
defaults:
  - _self_
  - override /engine@_global_.engine: native

_target_: components.engines.decoders.Rast
trained_path: ???
base_path: ???
weight: 1.0
