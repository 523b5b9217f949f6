"""Estimators, tests and fits, on NumPy and SciPy alone. Import each from its module, so that only it is loaded."""
