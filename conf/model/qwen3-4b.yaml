# @package _global_
# Qwen3-4B with thinking off, for a GPU
defaults: [_gpu, _self_]

model:
  path: Qwen/Qwen3-4B
  template_args:
    enable_thinking: false
batch:
  max_tokens: 8192 # beside 64 GB of training state
