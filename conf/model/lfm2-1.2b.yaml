# @package _global_
# LFM2-1.2B, for a GPU
defaults: [_gpu, _self_]

model:
  path: LiquidAI/LFM2-1.2B
