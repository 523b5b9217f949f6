# @package _global_
# Phi-4, for several GPUs: `plan` says what fits
defaults: [_gpu, _self_]

model:
  path: microsoft/phi-4
batch:
  prompts: 128
