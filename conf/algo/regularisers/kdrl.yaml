# A KL term to algo.teacher (confirmed only by third parties)
kdrl:
  _target_: components.regularisers.kdrl.Kdrl
  beta: 2.0e-3
  decay: 0.0 # per step; the schedule in the paper is beta 5e-3, decay 5e-5, floor 1e-3
  floor: 0.0
  responses: all # all, failures or failed_groups
