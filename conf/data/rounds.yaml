# @package _global_
# Numbered rounds, for an environment that makes up its own problems
data:
  _target_: components.data.rounds.Rounds
  problems: 1000
  validation_size: 200
  test_size: 200
  opponents: [] # see data=games
  eval_opponents: []
