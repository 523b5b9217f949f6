# @package _global_
# Gemma 4 E2B, instruction-tuned, with LoRA, for a GPU
defaults: [_gpu, _self_]

model:
  path: google/gemma-4-E2B-it
  lora:
    rank: 16 # with its embeddings it has 5.1B weights, and training all of them takes two GPUs
