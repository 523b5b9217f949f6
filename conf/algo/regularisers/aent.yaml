# An entropy bonus over the likelier tokens, which adapts to stay in a band
aent:
  _target_: components.regularisers.aent.AEnt
  dropped: 0.4 # the share of the vocabulary that is left out
  weight: 2.0e-4
  band: [0.05, 0.23] # of the entropy
  limits: [1.0e-5, 3.0e-3] # of the weight
  rate: 1.0e-3 # 0 keeps the weight
  warmup: 29 # steps
