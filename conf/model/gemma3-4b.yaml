# @package _global_
# Gemma 3 4B, instruction-tuned, for a GPU. Its download needs HF_TOKEN
defaults: [_gpu, _self_]

model:
  path: google/gemma-3-4b-it
batch:
  max_tokens: 8192 # beside 64 GB of training state
