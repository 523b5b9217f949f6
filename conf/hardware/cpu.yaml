# One process on the CPU
defaults: [_base, _self_]

accelerator: cpu
