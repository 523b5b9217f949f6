# @package _global_
# Qwen2.5-7B-Instruct, for several GPUs: docs/scaling.md has what fits
defaults: [_base, _self_]

model:
  path: Qwen/Qwen2.5-7B-Instruct
  gradient_checkpointing: true
