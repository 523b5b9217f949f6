# @package _global_
# SmolVLM-256M-Instruct: reads images, each as one tile of 64 tokens
defaults: [_base, _self_]

model:
  path: HuggingFaceTB/SmolVLM-256M-Instruct
  vision:
    processor:
      do_image_splitting: false # with it, an image is up to 17 tiles
      size: {longest_edge: 512} # with splitting, the model's own is 2048
steps: 40
optim:
  lr: 2.0e-5
