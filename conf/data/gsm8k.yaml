# @package _global_
# GSM8K: grade-school word problems with worked solutions, from the hub
data:
  _target_: components.data.hub.Hub
  name: openai/gsm8k
  subset: main
  revision: null
  train_split: train
  validation_split: null
  test_split: test
  validation_size: null
  test_size: null
  prompt_column: question
  answer_column: answer
  solution_column: null
  category_column: null
  image_column: null
  input_column: null
  instruction: 'Reason step by step, and put your final answer in \boxed{}.'
  literal: false
  bad_rows: error

sampling:
  max_tokens: 512
