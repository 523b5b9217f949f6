# @package _global_
# Mistral Small 3.1 24B Instruct with LoRA, for several GPUs: `plan` says what fits
defaults: [_gpu, _self_]

model:
  path: mistralai/Mistral-Small-3.1-24B-Instruct-2503
  lora:
    rank: 16 # training all weights takes several nodes
batch:
  prompts: 128
