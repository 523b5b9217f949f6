# @package _global_
# A small random transformer: no download, for rehearsals and tests
defaults: [_base, _self_]

model:
  path: builtin:tiny
steps: 40
batch:
  prompts: 16
optim:
  lr: 3.0e-3
