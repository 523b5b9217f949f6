# A teacher's critiques of solutions to one problem become the training data: add models.teacher.path
# paper: Wang et al. 2025, arXiv 2506.03295
# checked: the authors' code
# deviation: The solutions are the policy's and the critiques one teacher's, where the paper has several models for each.
# deviation: A critique is kept only if its verdict is the verifier's. The prompts are Baton's.
_suggests_:
  models.teacher.path: null

_target_: components.rollouts.synthesis.one_shot_cft.OneShotCft
solutions: 100
critiques: 7 # of each
critique_tokens: 512
