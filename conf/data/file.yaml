# @package _global_
# Your own JSONL, JSON, CSV, TSV, Parquet or xlsx file: add data.path=FILE
data:
  _target_: components.data.file.File
  path: null
  validation_path: null # without it, tasks are held out from path
  test_path: null
  validation_size: null # how many to hold out; null is a tenth, up to 500
  test_size: null
  prompt_column: null # null looks for the usual names; dots reach inside a column, as in extra_info.question
  answer_column: null
  solution_column: null
  category_column: null
  image_column: null # none shows the model no column
  sheet: null # of a workbook with several
  encoding: null # null detects UTF-8, UTF-16, UTF-32 and Windows-1252
  bad_rows: error # or skip

sampling:
  max_tokens: 256
