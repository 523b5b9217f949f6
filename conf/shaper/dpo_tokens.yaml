# A reward for each token from a DPO model (RTO): add algo.teacher.path
# paper: Zhong et al. 2024, arXiv 2404.18922
# checked: the authors' code
dpo_tokens:
  _target_: components.shapers.dpo_tokens.DpoTokens
  weight: 0.05
  clip: 0.05
