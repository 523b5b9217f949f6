# The supervised loss with a term on the odds ratio of a pair
_target_: components.losses.preference.Orpo
beta: 0.1
