# @package _global_
# Generated: put the shuffled pieces of an image in order
defaults:
  - _self_
  - override /model: tiny_vision

_suggests_:
  reward: exact

data:
  _target_: components.data.generated.images.Jigsaw
  rows: 1
  columns: 2
  problems: 2000 # at most
  size: 112 # pixels along each side
  validation_size: null # null holds out a tenth, up to 500
  test_size: null

sampling:
  max_tokens: 12
