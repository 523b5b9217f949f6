# A value head on the policy's own layers
_target_: components.critics.spec.ValueHead
share: 0.1 # the weight of the value loss
detached: false # whether the value loss trains the head alone
warmup: 0 # steps in which only the critic is trained
head_lr: null # null is 0.3 over the model's width
