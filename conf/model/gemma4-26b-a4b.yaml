# @package _global_
# Gemma 4 26B-A4B, instruction-tuned, with LoRA, for several GPUs: `plan` says what fits
defaults: [_gpu, _self_]

model:
  path: google/gemma-4-26B-A4B-it
  lora:
    rank: 16 # training all weights takes several nodes
batch:
  prompts: 128
