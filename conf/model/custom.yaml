# @package _global_
# What a bare model.path gets: no model's tuning
defaults: [_base, _self_]

optim:
  lr: ${if:${model.lora.rank},1.0e-5,1.0e-6} # an adapter wants ten times the rate of all weights
