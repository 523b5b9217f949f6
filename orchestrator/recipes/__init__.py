"""Recipes: chains of training and evaluation stages, in which a stage may read the outputs of earlier ones."""
