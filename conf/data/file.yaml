# @package _global_
# Your own JSONL, JSON, CSV, TSV, Parquet or xlsx file: add data.path=FILE
data:
  _target_: components.data.file.File
  path: null # a file, a pattern such as 'shards/*.parquet', or a folder from save_to_disk
  validation_path: null # without it, tasks are held out from path
  test_path: null
  validation_size: null # how many to hold out; null is a tenth, up to 500
  test_size: null
  prompt_column: null # null looks for the usual names; dots reach inside a column, as in extra_info.question
  answer_column: null
  solution_column: null
  category_column: null
  image_column: null # none shows the model no column
  input_column: null # follows the prompt; null takes the input or context beside an instruction, and none nothing
  instruction: null # a sentence to follow every prompt, such as one that asks for a box
  sheet: null # of a workbook with several
  encoding: null # of files that are not Unicode, such as cp1252
  decimal_mark: null # comma or point, for answers in a table; null asks where it is in doubt
  literal: false # true takes each cell as it stands: totals, decimal commas and merged cells are not looked for
  image_dir: null # where the relative paths of images start; null is the file's folder
  bad_rows: error # or skip

sampling:
  max_tokens: 256
