# TensorBoard event files
tensorboard:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  save_dir: null # null is loggers/tensorboard/ in the run folder
