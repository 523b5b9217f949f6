# Data parallel: a whole copy of the model on each GPU, or on 2 CPU ranks
defaults: [_base, _self_]

strategy: ddp
