# An action on a screen: its type, and for a click its point (UI-R1)
# paper: Lu et al. 2025, arXiv 2503.21620
# checked: the authors' code
# deviation: Several different actions or points earn nothing, and rescaling is a setting.
defaults:
  - _self_
  - override /data@_global_.data: screens

_target_: components.rewards.think_answer.GuiAction
scale: null # the response's coordinates run from 0 to this across the first image, such as 1000; null is pixels
max_pixels: null # or they are pixels of the image as Qwen2.5-VL resizes it, with this limit in its processor
