# @package _global_
# OLMo 3 7B Instruct, for several GPUs: `plan` says what fits
defaults: [_gpu, _self_]

model:
  path: allenai/Olmo-3-7B-Instruct
batch:
  prompts: 128
