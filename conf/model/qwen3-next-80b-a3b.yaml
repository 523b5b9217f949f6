# @package _global_
# Qwen3-Next-80B-A3B-Instruct with LoRA, for several GPUs: `plan` says what fits
defaults: [_gpu, _self_]

model:
  path: Qwen/Qwen3-Next-80B-A3B-Instruct
  lora:
    rank: 16 # training all weights takes several nodes
batch:
  prompts: 128
