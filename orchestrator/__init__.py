"""The running: command line, config checks, the training graph, run folders, tracking, sweeps and reports."""
