# Train one success and one failure of each group (OREAL)
# paper: Lyu et al. 2025, arXiv 2502.06781
# checked: the authors' code
one_of_each:
  _target_: components.filters.one_of_each.OneOfEach
