# The policy proposes tasks about Python functions, and solves them (Absolute Zero)
# paper: Zhao et al. 2025, arXiv 2505.03335
# checked: the authors' code
# deviation: Inputs and outputs have to be Python literals, and the prompts are Baton's. An induction task has no hint.
# deviation: The pool begins with generated functions. Proposer and solver each have a mean of their own in the loss.
defaults:
  - /reward/_sandbox@sandbox
  - _self_
  - override /reward@_global_.reward: absolute_zero

_target_: components.rollouts.synthesis.absolute_zero.AbsoluteZero
sandbox: {timeout: 10.0} # its keys are in reward/_sandbox.yaml
attempts: 8 # untrained solutions, which give a proposal its reward
examples: 6 # pooled tasks that the proposer sees
induction_inputs: 10
