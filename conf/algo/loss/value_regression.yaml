# For one of `models`: fit its head to targets that a method gives
_target_: components.losses.values.ValueRegression
