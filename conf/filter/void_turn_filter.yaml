# Do not train on dialogues with a void turn (SimpleTIR)
# paper: Xue et al. 2025, arXiv 2509.02479
# checked: the authors' code
# deviation: The environment says what is void, and whether that ends the episode.
void_turn_filter:
  _target_: components.filters.void_turns.VoidTurns
