# A teacher's reflection is appended to some responses (ThinkTuning): add models.teacher.path
# paper: RRV et al. 2025, arXiv 2508.07616
# checked: the authors' code; the share is not confirmed
# deviation: The divisor's term is clip(A, -4, 4) / 4000, as the code means it. Its swapped bounds fix that at -0.001.
# deviation: The teacher's prompt is Baton's, and without a path the teacher is the starting model.
_suggests_:
  models.teacher.path: null

_target_: components.guidance.think_tuning.ThinkTuning
share: 0.75
fades: false # true lowers the share to 0 over the first third of the run
teacher_tokens: 256
