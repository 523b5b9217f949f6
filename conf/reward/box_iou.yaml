# A box's overlap with the right one: intersection over union
# paper: Shen et al. 2025 (VLM-R1), arXiv 2504.07615
# checked: the authors' code
# deviation: tags are optional, several different boxes earn 0, the format reward is not added, and rescaling is a setting
defaults:
  - _self_
  - override /data@_global_.data: grounding

_target_: components.rewards.box_iou.BoxIou
threshold: 0.5 # for `correct` alone
scale: null # the response's coordinates run from 0 to this across the first image, such as 1000; null is pixels
max_pixels: null # or they are pixels of the image as Qwen2.5-VL resizes it, with this limit in its processor
