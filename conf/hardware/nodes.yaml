# Two SLURM nodes of 8 GPUs, sharded by FSDP2; hardware.nodes asks for more
defaults: [slurm, _self_]

nodes: 2
devices: 8
strategy: fsdp
