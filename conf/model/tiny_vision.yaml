# @package _global_
# A small random vision-language model: no download, for rehearsals and tests
defaults: [_base, _self_]

model:
  path: builtin:tiny_vision
steps: 150
batch:
  prompts: 16
  samples: 16
  max_tokens: 8192
optim:
  lr: 2.0e-3
