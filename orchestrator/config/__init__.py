"""From the command line to a checked job, without importing torch."""
