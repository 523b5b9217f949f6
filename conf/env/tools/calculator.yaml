# Exact arithmetic
calculator:
  _target_: components.tools.calculator.calculator
