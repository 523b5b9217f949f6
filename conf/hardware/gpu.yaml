# One GPU
defaults: [_base, _self_]

accelerator: gpu
devices: 1
