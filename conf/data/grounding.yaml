# @package _global_
# Generated: give the bounding box of a shape in an image
defaults:
  - _self_
  - override /model: smolvlm-256m

_suggests_:
  reward: box_iou

data:
  _target_: components.data.generated.images.Grounding
  shapes: 2 # in each image
  problems: 2000 # at most
  size: 112 # pixels along each side
  validation_size: null # null holds out a tenth, up to 500
  test_size: null

sampling:
  max_tokens: 32
