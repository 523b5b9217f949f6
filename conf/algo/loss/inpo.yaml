# The INPO loss, on each group's best and worst
_target_: components.losses.preference.Inpo
eta: 0.0075
share: 0.3333333333333333
