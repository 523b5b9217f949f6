# Your own function or class: reward._target_=my_module.my_reward
_target_: ???
