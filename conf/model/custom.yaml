# @package _global_
# What a bare model.path gets: settings that are not tuned to any one model
defaults: [_base, _self_]

optim:
  lr: ${if:${model.lora.rank},1.0e-5,1.0e-6} # LoRA needs ten times the learning rate of full fine-tuning
