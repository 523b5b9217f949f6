# A critic of turns learns from a replay buffer, and the policy from the critic (ArCHer)
# paper: Zhou et al. 2024, arXiv 2402.19446
# checked: the authors' code
# deviation: The critic is a causal model with the policy's tokenizer, not RoBERTa.
# deviation: All fresh actions and the policy's advantages are computed before the step's updates.
# deviation: A step has 8 critic updates of 16 turns by default, where the paper has 50 of 256.
_suggests_:
  models.critic.head: 4
  models.critic.loss: turn_critic
  models.critic.aggregation: seq_sum_token_mean
  models.critic.reference: moving_average
  models.critic.reference.share: 0.1

_target_: components.rollouts.archer.Archer
critic_updates: 8
policy_updates: 3
turns: 16 # in each update
action_tokens: 64 # the longest fresh action
capacity: 100000 # turns in the buffer
