# All objects in an image, as labelled boxes in JSON (Vision-R1)
# paper: Zhan et al. 2025, arXiv 2503.18013
# checked: the authors' code
# deviation: As there, a box without a match costs nothing. `correct` needs every object, with its label, and no other box.
defaults:
  - _self_
  - override /data@_global_.data: objects

_target_: components.rewards.detection.Detection
progressive: true # false is the authors' script
stricter_from: 1500 # a step
scale: null # the response's coordinates run from 0 to this across the first image, such as 1000; null is pixels
max_pixels: null # or they are pixels of the image as Qwen2.5-VL resizes it, with this limit in its processor
