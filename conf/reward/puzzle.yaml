# reasoning-gym's puzzles, verified in a sandbox
defaults:
  - _sandbox@sandbox
  - _self_
  - override /data@_global_.data: puzzles

_target_: components.rewards.puzzle.PuzzleReward
partial_credit: false
sandbox: {memory_mb: 2048} # its keys are in reward/_sandbox.yaml
