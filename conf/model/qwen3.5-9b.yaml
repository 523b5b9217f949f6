# @package _global_
# Qwen3.5-9B with thinking off, for several GPUs: `plan` says what fits
defaults: [_gpu, _self_]

model:
  path: Qwen/Qwen3.5-9B
  template_args:
    enable_thinking: false
batch:
  prompts: 128
