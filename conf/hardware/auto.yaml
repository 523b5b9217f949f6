# Every GPU of this machine, or its CPU
defaults: [_base, _self_]
