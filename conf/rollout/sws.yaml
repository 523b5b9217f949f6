# Write new problems from the concepts that the policy is weak at (SwS): give `models` paths
# paper: Liang et al. 2025, arXiv 2506.08989
# checked: the authors' code; the rule for weak tasks and the band of difficulty are not confirmed
# deviation: Problems are written within the run, a few each step, and not between two runs. Answers are numbers or formulas.
# deviation: Each cosine is added to its own concept, where the code adds them in sorted order. The prompts are Baton's.
defaults:
  - /reward/_model@embedder
  - _self_

_suggests_:
  models.writer.path: null
  models.judge.path: null
  models.second_judge.path: null
  models.solver.path: null

_target_: components.rollouts.synthesis.sws.Sws
embedder: {path: sentence-transformers/all-MiniLM-L6-v2} # its keys are in reward/_model.yaml
first_step: 20 # a task has to have been drawn twice by then
problems: 8 # written in each step
votes: 8 # answers of the solver, and of the policy
temperature: 0.2 # for drawing concepts
low: 0.25
high: 0.75
problem_tokens: 256
