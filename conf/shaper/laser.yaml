# A bonus for right answers within a target length (LASER)
# paper: Liu et al. 2025, arXiv 2505.15612
# checked: the authors' code
# deviation: Thinking has to be closed, but a response need not think at all. A wrong one that is cut off gets -1 even with a box.
laser:
  _target_: components.shapers.laser.Laser
  target: 0.25 # a share of sampling.max_tokens
  bonus: 0.5
  wrong: -0.5
  needs_box: true # a response without one gets -1; false suits code, and prompts that ask for none
