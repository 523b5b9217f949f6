# Dynamic sampling that draws as many prompts as it will need (CodeV-R1)
# paper: Zhu et al. 2025, arXiv 2505.24183
# checked: the authors' code
# deviation: A round is bounded, so that one that kept nothing does not ask for infinitely many.
adaptive_dynamic_sampling:
  _target_: components.filters.adaptive_dynamic_sampling.AdaptiveDynamicSampling
  max_rounds: 10
  max_batches: 4 # in one round
