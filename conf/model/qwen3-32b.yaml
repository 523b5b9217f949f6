# @package _global_
# Qwen3-32B with thinking off, for several GPUs: docs/scaling.md has what fits
defaults: [_base, _self_]

model:
  path: Qwen/Qwen3-32B
  template_args:
    enable_thinking: false
  gradient_checkpointing: true
