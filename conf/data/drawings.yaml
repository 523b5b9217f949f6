# @package _global_
# Generated: write an image of shapes as an SVG
defaults:
  - _self_
  - override /model: smolvlm-256m

_suggests_:
  reward: svg_render

data:
  _target_: components.data.generated.scenes.Drawings
  shapes: 2 # in each image
  problems: 2000 # at most
  size: 112 # pixels along each side
  validation_size: null # null holds out a tenth, up to 500
  test_size: null

sampling:
  max_tokens: 160
