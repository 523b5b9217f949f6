# The data's own responses, each with a label or a score
_target_: components.rollouts.offline.Labelled
less_value: false
