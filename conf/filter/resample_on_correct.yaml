# Keep half of each group, and of its right episodes the cleanest (rStar2-Agent): double batch.samples for it
# paper: Shang et al. 2025, arXiv 2508.20722
# checked: the authors' code
# deviation: It follows the code, which takes the lowest, where the paper samples. A boxed answer counts as marked.
resample_on_correct:
  _target_: components.filters.resample_on_correct.ResampleOnCorrect
  share: 0.5
