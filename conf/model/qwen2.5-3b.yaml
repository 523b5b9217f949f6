# @package _global_
# Qwen2.5-3B-Instruct, for a GPU
defaults: [_gpu, _self_]

model:
  path: Qwen/Qwen2.5-3B-Instruct
