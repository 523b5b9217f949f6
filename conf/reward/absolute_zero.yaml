# Predict a function's output, find its input, or write it
# paper: Zhao et al. 2025, arXiv 2505.03335
# checked: the authors' code
# deviation: Inputs and outputs have to be Python literals.
defaults:
  - _self_
  - _sandbox@sandbox
  - override /data@_global_.data: code_triplets

_target_: components.rewards.triplets.TripletReward
sandbox: {} # its keys are in reward/_sandbox.yaml
