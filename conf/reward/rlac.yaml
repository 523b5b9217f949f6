# A trained critic says which check a response will fail, after RLAC (unconfirmed)
# paper: Wu et al. 2025, arXiv 2511.01758
# checked: UNCONFIRMED: only the abstract. The game is the paper's, and the losses and numbers are Baton's
_suggests_:
  models.critic.loss: ppo_clip
  models.critic.advantage: grpo

_target_: components.rewards.adversarial_critic.AdversarialCritic
checks: # any rewards, as in reward.checks.NAME=code; null leaves one out
  math: {_from_: reward/math}
  format: {_from_: reward/format}
validator: null # for claims in free text, in place of checks: reward.validator._target_=my_file.my_function
claims: 4 # for each response
claim_tokens: 32
