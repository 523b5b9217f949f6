"""Compares run folders, and writes a verdict and a report. Nothing here imports torch.

`compare.py` is the entry point, and `result.py` defines what it returns. `runs` reads the folders, `settings` finds
what differs, `comparison` groups the runs and `conclusion` tests them. The modules in `sections` turn that into tables,
figures and text, and `output` writes those.
"""
