# DAPO: a higher upper clip, dynamic sampling, a token mean and a soft length limit
# paper: Yu et al. 2025, arXiv 2503.14476
# checked: verl's recipe; loss, gradient and length penalty against TRL
# deviation: After max_rounds batches a step trains on the groups that it has, where DAPO stops the run.
# deviation: Each round samples batch.prompts prompts, not three times as many.
defaults:
  - _base
  - /shaper@shapers: [overlong_penalty]
  - /filter@filters: [dynamic_sampling]
  - _self_
  - override aggregation: token_mean

loss:
  eps_high: 0.28
  dual_clip: 10.0
