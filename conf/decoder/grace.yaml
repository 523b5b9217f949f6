# For `eval`: a discriminator helps to choose each step (GRACE): add models.discriminator.path=RUN/models/discriminator
# paper: Khalifa et al. 2023, arXiv 2305.14934
# checked: the authors' code
_suggests_:
  models.discriminator.head: 1

_target_: components.search.stepwise.Grace
candidates: 20
weight: 0.1
delimiter: "\n"
