# @package _global_
# Generated sums of chosen difficulty, such as "What is 17 + 25?"; no download
data:
  _target_: components.data.arithmetic.Arithmetic
  operations: [add, subtract] # any of add, subtract, multiply, divide
  smallest: 0 # operand
  largest: 50
  terms: 2 # operands in each problem
  negative_results: false
  template: "What is {expression}?"
  max_problems: 10000 # for each operation
  validation_size: 200 # null holds out a tenth, up to 500
  test_size: 200

sampling:
  max_tokens: 32
