# @package _global_
# What the presets for GPUs have in common
defaults: [_base, _self_]

model:
  gradient_checkpointing: true
batch:
  prompts: 32
  max_tokens: 16384
optim:
  lr: ${if:${model.lora.rank},1.0e-5,1.0e-6} # LoRA needs ten times the learning rate of full fine-tuning
