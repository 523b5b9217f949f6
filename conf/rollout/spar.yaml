# A trained refiner repairs the policy's failures by tree search (SPaR)
# paper: Cheng et al. 2024, arXiv 2412.11605
# checked: the authors' code
# deviation: Both models are updated after each batch, and not in three rounds.
# deviation: The verdict is drawn from the refiner's Yes and No after its critique. The prompts are Baton's.
_suggests_:
  models.refiner.loss: sft
  models.refiner.aggregation: token_mean

_target_: components.rollouts.synthesis.spar.Spar
votes: 5
width: 3
beam: 2
depth: 3
critique_tokens: 256
