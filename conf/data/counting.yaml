# @package _global_
# Generated: count the dots in an image; easy enough for model=tiny_vision
defaults:
  - _self_
  - override /model: tiny_vision

_suggests_:
  reward: exact

data:
  _target_: components.data.generated.images.Counting
  most: 4 # dots
  problems: 2000 # at most
  size: 112 # pixels along each side
  validation_size: null # null holds out a tenth, up to 500
  test_size: null

sampling:
  max_tokens: 4
