"""The science, in plain PyTorch. Nothing here knows how a run is configured, launched or recorded."""
