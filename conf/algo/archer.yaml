# ArCHer: an off-policy critic of turns, and REINFORCE within a turn
# paper: Zhou et al. 2024, arXiv 2402.19446
# checked: the authors' code
# deviation: The critic is a causal model with the policy's tokenizer, not RoBERTa.
# deviation: All fresh actions and the policy's advantages are computed before the step's updates.
# deviation: A step has 8 critic updates of 16 turns by default, where the paper has 50 of 256.
defaults:
  - _base
  - _self_
  - override advantage: reward
  - override loss: reinforce
  - override aggregation: seq_mean_token_sum
  - override /rollout@_global_.rollout: archer

train_policy_from: 21
