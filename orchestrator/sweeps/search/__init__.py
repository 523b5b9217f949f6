"""Searches, which decide what runs a grid, a study or a recipe needs next, and create their folders."""
