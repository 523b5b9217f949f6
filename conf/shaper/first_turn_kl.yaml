# A KL penalty on a dialogue's first turn, as in SCoRe's first stage
first_turn_kl:
  _target_: components.shapers.turns.FirstTurnKl
  weight: 0.1
