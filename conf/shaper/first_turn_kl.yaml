# Hold a dialogue's first turn to the reference, as in SCoRe's first stage
first_turn_kl:
  _target_: components.shapers.turns.FirstTurnKl
  weight: 0.1
