# Sample only among the likely tokens of an earlier copy of the policy (NLPO)
# paper: Ramamurthy et al. 2022, arXiv 2210.01241
# checked: the authors' code
# deviation: The sampler is always the native engine, since it needs both models' logits.
_suggests_:
  models.mask.copies_policy_every: 20

_target_: components.rollouts.nlpo.Nlpo
top_p: 0.9
min_tokens: 100
