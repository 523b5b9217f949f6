# batch.samples independent responses to each prompt
_target_: components.rollouts.group.GroupRollout
