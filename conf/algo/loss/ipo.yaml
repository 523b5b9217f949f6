# The IPO loss, on each group's best and worst
_target_: components.losses.preference.Ipo
beta: 0.1
per_token: true
