# A reward model's loss, with a contrastive term on its hidden states
_target_: components.losses.goal_conditioned.GoalConditioned
weight: 0.5
draws: 16
