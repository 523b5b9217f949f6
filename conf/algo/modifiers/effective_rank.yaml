# A bonus from the effective rank of the hidden states
effective_rank:
  _target_: components.modifiers.effective_rank.EffectiveRank
  kappa: 2.0
  stride: 40 # tokens
  rate: 0.3 # of the moving averages
