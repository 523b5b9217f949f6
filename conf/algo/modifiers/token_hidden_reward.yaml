# Weigh tokens by their influence on the group's successes (unconfirmed)
token_hidden_reward:
  _target_: components.modifiers.token_hidden_reward.TokenHiddenReward
  lean: 0.1 # above 0 exploits, and below 0 explores
