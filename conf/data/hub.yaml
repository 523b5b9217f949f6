# @package _global_
# Any data set on the Hugging Face Hub: add data.name=OWNER/NAME
data:
  _target_: components.data.hub.Hub
  name: null
  subset: null
  revision: null # a branch, tag or commit
  train_split: train
  validation_split: null # null holds tasks out from train_split
  test_split: null
  validation_size: null # how many to hold out; null is a tenth, up to 500
  test_size: null
  prompt_column: null # null looks for the usual names
  answer_column: null
  solution_column: null
  category_column: null
  image_column: null # none shows the model no column
  input_column: null # follows the prompt; null takes the input or context beside an instruction, and none nothing
  instruction: null # a sentence to follow every prompt, such as one that asks for a box
  literal: false # true keeps objects as Arrow stores them, with the fields of all rows
  bad_rows: error # or skip

sampling:
  max_tokens: 512
