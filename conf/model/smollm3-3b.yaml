# @package _global_
# SmolLM3-3B with thinking off, for a GPU
defaults: [_gpu, _self_]

model:
  path: HuggingFaceTB/SmolLM3-3B
  template_args:
    enable_thinking: false
