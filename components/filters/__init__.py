"""Filters, which choose the groups and episodes that are trained on."""
