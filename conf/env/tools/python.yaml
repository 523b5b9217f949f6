# Python in a sandbox, with variables that last for the episode
python:
  _target_: components.tools.python.Python
  sandbox: {_from_: reward/_sandbox} # the limits are for each call; workers: null lets all episodes run at once
