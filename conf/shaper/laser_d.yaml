# LASER's length bonus, with a measured target for each difficulty (LASER-D)
# paper: Liu et al. 2025, arXiv 2505.15612
# checked: the authors' code
# deviation: Thinking has to be closed, but a response need not think at all. A wrong one that is cut off gets -1 even with a box.
# deviation: The monitor tasks are training tasks.
laser_d:
  _target_: components.shapers.laser.LaserD
  bonus: 0.5
  wrong: -0.5
  needs_box: true # a response without one gets -1; false suits code, and prompts that ask for none
  explore: false # true is LASER-DE
  every: 20 # steps
  monitor: 32 # tasks
