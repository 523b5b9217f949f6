# @package _global_
# SmolLM2-360M-Instruct
defaults: [_base, _self_]

model:
  path: HuggingFaceTB/SmolLM2-360M-Instruct
optim:
  lr: 1.0e-5
