# A reward model that is trained beside the policy, against a rule (Cooper)
# paper: Hong et al. 2025, arXiv 2508.05613
# checked: the authors' code; its trainer never calls the reward model's update, so the timing is not confirmed
# deviation: Both models start from the policy's starting weights unless they get a path, and the head from 0. The paper's reward model is trained beforehand.
# deviation: The prompts are Baton's. The reward model takes one optimiser step after the policy's.
_suggests_:
  models.reward_model.head: 1
  models.reward_model.loss: bradley_terry
  models.reward_model.aggregation: seq_sum_token_mean
  models.reward_model.lr: 1.0e-5
  models.assistant.path: null

_target_: components.rewards.model_head.Cooper
rule: {_from_: reward/math}
tries: 3
