# Weights & Biases, with one W&B run for each run folder
wandb:
  _target_: lightning.pytorch.loggers.WandbLogger
  project: ${oc.env:WANDB_PROJECT,baton}
  entity: null # a team; null is your default one
  name: null # null is the run folder's name
  group: null
  tags: null
  offline: false # true only writes files, for `wandb sync`
