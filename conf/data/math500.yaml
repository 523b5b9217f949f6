# @package _global_
# MATH-500: competition problems, from the hub; for evaluation only
data:
  _target_: components.data.hub.Hub
  name: HuggingFaceH4/MATH-500
  subset: null
  revision: null
  train_split: null
  validation_split: null
  test_split: test
  validation_size: null
  test_size: null
  prompt_column: problem
  answer_column: answer
  solution_column: null
  category_column: null
  image_column: null
  input_column: null
  instruction: 'Reason step by step, and put your final answer in \boxed{}.'
  literal: false
  bad_rows: error

sampling:
  max_tokens: 2048
