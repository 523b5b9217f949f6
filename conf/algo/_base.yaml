# Every slot, with GRPO's choices. A preset names only those that it changes.
defaults:
  - _self_
  - advantage: grpo
  - modifiers: []
  - loss: ppo_clip
  - token_weights: []
  - regularisers: []
  - aggregation: seq_mean_token_mean
  - correction: auto
  - kl: k3
  - kl_control: fixed
  - reference: frozen
  - critic: own_model
  - value_loss: clipped_mse

_target_: components.algorithm.Algorithm
beta: 0.0 # the weight of the KL term to the reference
kl_in: loss # loss or reward
restarts_optimiser: false # true restarts AdamW after every step
train_policy_from: 1 # the first step that trains the policy; earlier ones train only `models`, and null never does
teacher:
  path: null # a hub id or a folder, for a method that learns from one
  revision: null
modifiers: {} # by name: each rewrites the advantages
token_weights: {} # by name: each scales the policy loss per token
regularisers: {} # by name: each adds to the loss
shapers: {} # the preset's own, which run before those of `shaper`
filters: {} # the preset's own, which run before those of `filter`
