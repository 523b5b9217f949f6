# @package _global_
# Qwen2.5-32B-Instruct, for several GPUs: `plan` says what fits
defaults: [_gpu, _self_]

model:
  path: Qwen/Qwen2.5-32B-Instruct
batch:
  prompts: 128
