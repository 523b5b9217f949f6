# How much an SVG looks like the task's image; needs resvg-py
defaults:
  - _self_
  - _sandbox@sandbox
  - override /data@_global_.data: drawings

_target_: components.rewards.svg_render.SvgRender
size: 64 # pixels along each side, at which the two are compared
threshold: 0.9 # for `correct` alone
sandbox: {} # its keys are in reward/_sandbox.yaml
