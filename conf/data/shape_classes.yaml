# @package _global_
# Generated: name the shape in an image
defaults:
  - _self_
  - override /model: smolvlm-256m

_suggests_:
  reward: cls_rl

data:
  _target_: components.data.generated.scenes.ShapeClasses
  shapes: 1 # in each image; only one can be named
  problems: 2000 # at most
  size: 112 # pixels along each side
  validation_size: null # null holds out a tenth, up to 500
  test_size: null

sampling:
  max_tokens: 48
