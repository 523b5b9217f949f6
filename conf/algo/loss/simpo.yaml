# The SimPO loss, on each group's best and worst
_target_: components.losses.preference.Simpo
beta: 2.5
margin: 1.375
