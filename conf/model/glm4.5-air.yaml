# @package _global_
# GLM-4.5-Air with LoRA and thinking off, for several GPUs: `plan` says what fits
defaults: [_gpu, _self_]

model:
  path: zai-org/GLM-4.5-Air
  template_args:
    enable_thinking: false
  lora:
    rank: 16 # training all weights takes several nodes
batch:
  prompts: 128
