# FSDP2: weights, gradients and optimiser state sharded over the GPUs, or over 2 CPU ranks
defaults: [_base, _self_]

strategy: fsdp
