# The policy searches to write a question for an answer, and then to solve it
# paper: Lu et al. 2025, arXiv 2510.18821
# checked: the authors' code
# deviation: The reader's answer has to contain the true one, and the run's reward scores the solver, where the paper has a judge.
# deviation: The question stands in answer tags, and the prompts are Baton's. Valid questions also stay in the training data.
_suggests_:
  models.reader.path: null
  env: search_qa

_target_: components.rollouts.synthesis.search_self_play.SearchSelfPlay
min_words: 10
min_searches: 2
distractors: 4 # other proposals whose passages the reader also gets
forget_every: 10 # steps, for the questions that stand in for invalid ones
