"""Baton from Python: `baton.train` and its kin turn their arguments into a config, and run it in this process."""
