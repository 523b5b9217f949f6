# @package _global_
# Qwen3-0.6B with thinking off, for a GPU
defaults: [_gpu, _self_]

model:
  path: Qwen/Qwen3-0.6B
  template_args:
    enable_thinking: false
