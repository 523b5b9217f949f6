# Your own environment: env._target_=my_module.MyEnv
# suggests: reward=env
_target_: ???
