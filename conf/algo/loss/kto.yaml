# The KTO loss, on successes and failures; reads no advantage
_target_: components.losses.kto.Kto
beta: 0.1
good: 1.0
bad: 1.0
