"""Turns the command line into a checked job, without importing torch."""
