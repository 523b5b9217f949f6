# End the run when a validation metric has stopped improving
early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: eval/pass_at_1 # for a run that does not generate, eval/loss with mode=min
  mode: max # whether a higher or a lower value is better: max or min
  patience: 5 # evaluations in a row without a new best value
  min_delta: 0.0 # a smaller gain does not count as a new best value
  stopping_threshold: null # also end as soon as the metric is better than this
