# Train only the tokens of highest entropy
top_entropy:
  _target_: components.token_weights.top_entropy.TopEntropy
  share: 0.2
