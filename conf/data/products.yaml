# @package _global_
# Generated: products of two three-digit numbers, which a small model gets right only with a tool
data:
  _target_: components.data.arithmetic.Arithmetic
  operations: [multiply] # any of add, subtract, multiply, divide
  smallest: 100 # operand
  largest: 999
  terms: 2 # operands in each problem
  negative_results: false
  template: "What is {expression}?"
  max_problems: 4000 # for each operation
  validation_size: 200 # null holds out a tenth, up to 500
  test_size: 200

sampling:
  max_tokens: 64
