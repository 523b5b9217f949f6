# @package _global_
# Qwen3-VL-2B-Instruct, which reads images, for a GPU
defaults: [_gpu, _self_]

model:
  path: Qwen/Qwen3-VL-2B-Instruct
