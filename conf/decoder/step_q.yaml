# For `eval`: a Q model chooses among actions: add models.q_model.path=RUN/models/q_model
# paper: Zhai et al. 2024, arXiv 2409.09345
# checked: the authors' code
# deviation: Q is the mean log-ratio, which is what DPO trained. The code takes the log softmax of the difference of the logits.
_suggests_:
  models.q_model.generates: false
  models.q_reference.generates: false

_target_: components.search.stepwise.StepQ
candidates: 5
