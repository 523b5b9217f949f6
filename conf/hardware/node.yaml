# One machine with 8 GPUs, sharded by FSDP2
defaults: [fsdp, _self_]

accelerator: gpu
devices: 8
