# For `eval`: a reward model steers each token (ARGS): add decoder.reward.model.path
# paper: Khanov et al. 2024, arXiv 2402.01694
# checked: the authors' code
# deviation: The reward reads text, so it needs no shared tokenizer. eval.temperature=0 gives the greedy form.
defaults:
  - _self_
  - override /engine@_global_.engine: native

_target_: components.engines.decoders.Args
reward: {_from_: reward/reward_model}
k: 10
weight: 1.0
