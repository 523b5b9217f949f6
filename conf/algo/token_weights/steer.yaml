# Damp the tokens that change the entropy most
steer:
  _target_: components.token_weights.steer.Steer
  floor: 0.8
