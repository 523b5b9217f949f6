# @package _global_
# Rounds of a game: self-play in training, and other opponents in evaluation
data:
  _target_: components.data.rounds.Rounds
  problems: 1000
  validation_size: 200
  test_size: 200
  opponents: [self] # any of self, random and optimal
  eval_opponents: [random, optimal]
