"""`compare`: from run folders to a verdict and a report. Nothing here imports torch.

`runs` reads the folders, `settings` finds what differs, `comparison` groups the runs and `conclusion` judges them.
The modules in `sections` each turn that into tables, figures and words, and `output` writes those.
"""
