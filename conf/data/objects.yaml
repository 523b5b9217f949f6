# @package _global_
# Generated: find all shapes in an image
defaults:
  - _self_
  - override /model: smolvlm-256m

_suggests_:
  reward: detection

data:
  _target_: components.data.generated.scenes.Objects
  shapes: 2 # in each image
  problems: 2000 # at most
  size: 112 # pixels along each side
  validation_size: null # null holds out a tenth, up to 500
  test_size: null

sampling:
  max_tokens: 96
