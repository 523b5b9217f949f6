# Python in a sandbox, with variables that last for the episode
defaults:
  - _self_
  - /reward/_sandbox@python.sandbox

python:
  _target_: components.tools.python.Python
  # The limits are for each call, and `workers: null` lets all episodes run at once.
  sandbox: {} # its keys are in reward/_sandbox.yaml
