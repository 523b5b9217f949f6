# @package _global_
# Qwen3-1.7B with thinking off, for a GPU
defaults: [_gpu, _self_]

model:
  path: Qwen/Qwen3-1.7B
  template_args:
    enable_thinking: false
