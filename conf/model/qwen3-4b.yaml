# @package _global_
# Qwen3-4B with thinking off, for a GPU
defaults: [_base, _self_]

model:
  path: Qwen/Qwen3-4B
  template_args:
    enable_thinking: false
