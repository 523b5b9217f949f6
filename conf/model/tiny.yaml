# @package _global_
# A small random transformer: no download, for rehearsals and tests
defaults: [_base, _self_]

model:
  path: builtin:tiny
steps: 50
batch:
  prompts: 16
  samples: 16
  max_tokens: 8192
optim:
  lr: 6.0e-3
