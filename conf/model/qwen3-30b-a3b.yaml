# @package _global_
# Qwen3-30B-A3B with LoRA and thinking off, for several GPUs: `plan` says what fits
defaults: [_gpu, _self_]

model:
  path: Qwen/Qwen3-30B-A3B
  template_args:
    enable_thinking: false
  lora:
    rank: 16 # training all weights takes several nodes
batch:
  prompts: 128
