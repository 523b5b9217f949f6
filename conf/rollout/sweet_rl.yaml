# A critic that sees the solution ranks the actions at single turns (SWEET-RL)
# paper: Zhou et al. 2025, arXiv 2503.15478
# checked: the authors' code
# deviation: It runs online: each step samples its own dialogues, where the paper takes one offline set.
# deviation: One random turn of each task is trained in a step.
_suggests_:
  models.critic.loss: dpo
  models.critic.aggregation: seq_sum_token_mean
  models.critic.loss.per_token: true
  models.critic.generates: false

_target_: components.rollouts.sweet_rl.SweetRl
critic_steps: 20 # the first steps train the critic, and the rest the policy
actions: 16
pairs: 4
