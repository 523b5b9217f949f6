# SimKO: spread a success over the top candidates, and curb a failure's first choice
# paper: Peng et al. 2025, arXiv 2510.14807
# checked: the authors' code
# deviation: There is no entropy bonus. The authors' scripts keep verl's 0.001, which algo/regularisers=[entropy] adds.
defaults:
  - _base
  - _self_
  - override loss: simko
  - override aggregation: token_mean
